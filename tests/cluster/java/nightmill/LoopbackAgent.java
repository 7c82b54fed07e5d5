package nightmill;

import java.lang.classfile.ClassFile;
import java.lang.classfile.ClassTransform;
import java.lang.classfile.CodeBuilder;
import java.lang.classfile.CodeElement;
import java.lang.classfile.CodeTransform;
import java.lang.classfile.MethodModel;
import java.lang.constant.ClassDesc;
import java.lang.constant.ConstantDescs;
import java.lang.constant.MethodTypeDesc;
import java.lang.instrument.ClassFileTransformer;
import java.lang.instrument.Instrumentation;
import java.net.InetSocketAddress;
import java.nio.channels.ServerSocketChannel;
import java.security.ProtectionDomain;

/**
 * Makes every socket that a JVM binds use the loopback address.
 *
 * <p>MapReduce's application master and shuffle handler listen on all interfaces whatever the
 * settings say, and the test cluster has no login. This rewrites the one JDK method that all binds
 * go through, and stops the JVM if that had no effect.
 */
public class LoopbackAgent implements ClassFileTransformer, CodeTransform {
  private static final ClassDesc ADDRESS = ClassDesc.of("java.net.InetAddress");
  private static final MethodTypeDesc BIND =
      MethodTypeDesc.of(
          ConstantDescs.CD_void,
          ClassDesc.of("java.net.ProtocolFamily"),
          ClassDesc.of("java.io.FileDescriptor"),
          ADDRESS,
          ConstantDescs.CD_int);
  private static final int ADDRESS_SLOT = 2;

  public static void premain(String options, Instrumentation jvm) throws Exception {
    var agent = new LoopbackAgent();
    var net = Class.forName("sun.nio.ch.Net");
    jvm.addTransformer(agent, true);
    jvm.retransformClasses(net);
    jvm.removeTransformer(agent);
    try (var probe = ServerSocketChannel.open().bind(new InetSocketAddress(0))) {
      if (!probe.socket().getInetAddress().isLoopbackAddress()) {
        throw new IllegalStateException("Cannot keep this JDK's sockets on loopback");
      }
    }
  }

  @Override
  public byte[] transform(
      ClassLoader loader, String name, Class<?> type, ProtectionDomain domain, byte[] bytes) {
    if (!"sun/nio/ch/Net".equals(name)) {
      return null;
    }
    var files = ClassFile.of();
    return files.transformClass(
        files.parse(bytes), ClassTransform.transformingMethodBodies(LoopbackAgent::isBind, this));
  }

  private static boolean isBind(MethodModel method) {
    return method.methodName().equalsString("bind") && method.methodTypeSymbol().equals(BIND);
  }

  @Override
  public void atStart(CodeBuilder code) {
    code.invokestatic(ADDRESS, "getLoopbackAddress", MethodTypeDesc.of(ADDRESS))
        .astore(ADDRESS_SLOT);
  }

  @Override
  public void accept(CodeBuilder code, CodeElement element) {
    code.with(element);
  }
}
