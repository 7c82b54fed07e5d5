package nightmill;

import java.io.IOException;
import java.util.HashMap;
import java.util.Map;
import java.util.StringTokenizer;
import org.apache.hadoop.conf.Configured;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.io.IntWritable;
import org.apache.hadoop.io.LongWritable;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.mapreduce.Job;
import org.apache.hadoop.mapreduce.Mapper;
import org.apache.hadoop.mapreduce.lib.input.FileInputFormat;
import org.apache.hadoop.mapreduce.lib.output.FileOutputFormat;
import org.apache.hadoop.mapreduce.lib.reduce.IntSumReducer;
import org.apache.hadoop.util.Tool;
import org.apache.hadoop.util.ToolRunner;

/** Counts whitespace-separated words, with a choice of where counts are first added up. */
public class WordCount extends Configured implements Tool {
  /** Emits a one for every word. */
  public static class PlainMapper extends Mapper<LongWritable, Text, Text, IntWritable> {
    private final Text key = new Text();
    private final IntWritable value = new IntWritable();

    @Override
    protected void map(LongWritable offset, Text line, Context context)
        throws IOException, InterruptedException {
      var words = new StringTokenizer(line.toString());
      while (words.hasMoreTokens()) {
        count(words.nextToken(), context);
      }
      endLine(context);
    }

    void count(String word, Context context) throws IOException, InterruptedException {
      emit(word, 1, context);
    }

    void endLine(Context context) throws IOException, InterruptedException {}

    void emit(String word, int count, Context context) throws IOException, InterruptedException {
      key.set(word);
      value.set(count);
      context.write(key, value);
    }
  }

  /** Adds up counts across lines, and emits them when its table fills or its input ends. */
  public static class TableMapper extends PlainMapper {
    private static final int MAX_WORDS = 1_000_000;
    private final Map<String, Integer> counts = new HashMap<>();

    @Override
    void count(String word, Context context) throws IOException, InterruptedException {
      counts.merge(word, 1, Integer::sum);
      if (counts.size() >= MAX_WORDS) {
        flush(context);
      }
    }

    @Override
    protected void cleanup(Context context) throws IOException, InterruptedException {
      flush(context);
    }

    void flush(Context context) throws IOException, InterruptedException {
      for (var entry : counts.entrySet()) {
        emit(entry.getKey(), entry.getValue(), context);
      }
      counts.clear();
    }
  }

  /** Adds up counts within each line. */
  public static class PerLineMapper extends TableMapper {
    @Override
    void endLine(Context context) throws IOException, InterruptedException {
      flush(context);
    }
  }

  private static final Map<String, Class<? extends PlainMapper>> MAPPERS =
      Map.of(
          "none", PlainMapper.class,
          "combiner", PlainMapper.class,
          "per-line", PerLineMapper.class,
          "in-mapper", TableMapper.class);

  @Override
  public int run(String[] args) throws Exception {
    if (args.length != 3 || !MAPPERS.containsKey(args[0])) {
      System.err.println("Usage: [generic options] none|combiner|per-line|in-mapper IN OUT");
      return 2;
    }
    var strategy = args[0];
    var job = Job.getInstance(getConf(), "word count (" + strategy + ")");
    job.setJarByClass(WordCount.class);
    job.setMapperClass(MAPPERS.get(strategy));
    if (strategy.equals("combiner")) {
      job.setCombinerClass(IntSumReducer.class);
    }
    job.setReducerClass(IntSumReducer.class);
    job.setOutputKeyClass(Text.class);
    job.setOutputValueClass(IntWritable.class);
    FileInputFormat.setInputPaths(job, args[1]);
    FileOutputFormat.setOutputPath(job, new Path(args[2]));
    return job.waitForCompletion(true) ? 0 : 1;
  }

  public static void main(String[] args) throws Exception {
    System.exit(ToolRunner.run(new WordCount(), args));
  }
}
