package tiercheck.tap;

import java.lang.reflect.Field;
import java.util.Properties;
import java.util.function.Supplier;
import java.util.stream.Stream;
import kafka.log.LogManager;
import kafka.server.BrokerServer;
import kafka.server.KafkaConfig;
import kafka.server.KafkaRaftServer;
import org.apache.kafka.common.utils.Exit;
import org.apache.kafka.common.utils.Time;
import org.apache.kafka.common.utils.Utils;
import scala.Option;

/** Does what KafkaLauncher does, for a KRaft node of Kafka 3.6 to 3.8. */
public final class EarlyKafkaLauncher {
    private static final String DELAY_FIELD = "InitialTaskDelayMs";

    private EarlyKafkaLauncher() {}

    /** Takes the properties file and the cluster ID. */
    public static void main(String[] arguments) {
        ParentWatcher.haltWhenTheHarnessIsGone();
        try {
            Properties settings = Utils.loadProps(arguments[0]);
            if (!NodeFolders.areFormatted(settings)) {
                format(NodeFolders.formatCommand(arguments[0], arguments[1]));
            }
            if (hasFixedDelay()) {
                runWithoutFixedDelay(settings);
            } else {
                kafka.Kafka.main(new String[] {arguments[0]});
            }
        } catch (Throwable error) {
            error.printStackTrace();
            Runtime.getRuntime().halt(1);
        }
        System.exit(0);
    }

    /** The storage tool of these releases ends the JVM even when it has succeeded. */
    private static void format(String[] command) {
        Exit.setExitProcedure((status, message) -> {
            if (status != 0) {
                System.err.println("Cannot format the node's folders: " + message);
                System.exit(status);
            }
            throw new Formatted();
        });
        try {
            kafka.tools.StorageTool.main(command);
        } catch (Formatted expected) {
            // The node can start.
        } finally {
            Exit.resetExitProcedure();
        }
    }

    private static boolean hasFixedDelay() {
        return Stream.of(LogManager.class.getDeclaredFields())
            .anyMatch(field -> field.getName().equals(DELAY_FIELD));
    }

    /**
     * Gives 3.6 and 3.7 the later setting log.initial.task.delay.ms. They have a field fixed at
     * 30 s in its place, so nothing would be evicted or checkpointed for that long after a start.
     */
    private static void runWithoutFixedDelay(Properties settings) throws Exception {
        int delayMs = Integer.parseInt(settings.getProperty("log.initial.task.delay.ms", "30000"));
        DelaySettingTime time = new DelaySettingTime(delayMs);
        KafkaRaftServer server = new KafkaRaftServer(KafkaConfig.fromProps(settings, false), time);
        Option<?> broker = (Option<?>) opened(KafkaRaftServer.class, "broker").get(server);
        time.waitingBroker = broker.isDefined() ? (BrokerServer) broker.get() : null;
        Runtime.getRuntime().addShutdownHook(new Thread(server::shutdown, "shutdown"));
        server.startup();
        server.awaitShutdown();
    }

    private static Field opened(Class<?> owner, String name) throws NoSuchFieldException {
        Field field = owner.getDeclaredField(name);
        field.setAccessible(true);
        return field;
    }

    private static final class Formatted extends RuntimeException {
        private static final long serialVersionUID = 1;
    }

    /** The system's clock. The log manager reads it before it schedules its tasks. */
    private static final class DelaySettingTime implements Time {
        private final int delayMs;
        private volatile BrokerServer waitingBroker;

        DelaySettingTime(int delayMs) {
            this.delayMs = delayMs;
        }

        @Override
        public long hiResClockMs() {
            BrokerServer broker = waitingBroker;
            if (broker != null && broker.logManager() != null) {
                try {
                    opened(LogManager.class, DELAY_FIELD).setInt(broker.logManager(), delayMs);
                } catch (ReflectiveOperationException error) {
                    throw new IllegalStateException(error);
                }
                waitingBroker = null;
            }
            return SYSTEM.hiResClockMs();
        }

        @Override
        public long milliseconds() {
            return SYSTEM.milliseconds();
        }

        @Override
        public long nanoseconds() {
            return SYSTEM.nanoseconds();
        }

        @Override
        public void sleep(long ms) {
            SYSTEM.sleep(ms);
        }

        @Override
        public void waitObject(Object monitor, Supplier<Boolean> condition, long deadlineMs)
                throws InterruptedException {
            SYSTEM.waitObject(monitor, condition, deadlineMs);
        }
    }
}
