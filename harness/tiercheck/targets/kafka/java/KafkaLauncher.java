package tiercheck.tap;

import java.io.IOException;
import org.apache.kafka.common.utils.Utils;

/** Formats a node's folder if it is new and starts Kafka, in one JVM to save a second start. */
public final class KafkaLauncher {
    private KafkaLauncher() {}

    /** Takes the properties file and the cluster ID. */
    public static void main(String[] arguments) throws IOException {
        ParentWatcher.haltWhenTheHarnessIsGone();
        if (!NodeFolders.areFormatted(Utils.loadProps(arguments[0]))) {
            String[] format = NodeFolders.formatCommand(arguments[0], arguments[1]);
            int status = kafka.tools.StorageTool.execute(format, System.out);
            if (status != 0) {
                System.exit(status);
            }
        }
        kafka.Kafka.main(new String[] {arguments[0]});
    }
}
