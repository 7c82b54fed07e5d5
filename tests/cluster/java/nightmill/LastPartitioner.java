package nightmill;

import org.apache.hadoop.mapred.JobConf;
import org.apache.hadoop.mapred.Partitioner;

/**
 * Sends every record to the last reducer. It is packed in a jar of its own, so empty output from
 * the other reducers proves that an extra jar reached the tasks' class path.
 */
public class LastPartitioner<K, V> implements Partitioner<K, V> {
  @Override
  public void configure(JobConf job) {}

  @Override
  public int getPartition(K key, V value, int reducers) {
    return reducers - 1;
  }
}
