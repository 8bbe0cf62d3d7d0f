package tiercheck.coverage;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.util.Arrays;
import java.util.UUID;
import org.jacoco.agent.rt.RT;

/**
 * An agent that keeps JaCoCo's counters on disk. JaCoCo itself writes them only when the JVM exits
 * in order, and most brokers of a run end by SIGKILL.
 */
public final class CoverageSaver {
    private static final long INTERVAL_MS = 50;

    private final Path file;
    private final Path draft;
    private byte[] saved = new byte[0];

    private CoverageSaver(Path folder) {
        String name = UUID.randomUUID().toString();
        file = folder.resolve(name + ".exec");
        draft = folder.resolve(name + ".draft");
    }

    /** Takes the folder in which each JVM gets a file. JaCoCo's agent must come before this one. */
    public static void premain(String folder) {
        CoverageSaver saver = new CoverageSaver(Path.of(folder));
        Thread thread = new Thread(saver::keepSaving, "tiercheck-coverage-saver");
        thread.setDaemon(true);
        thread.start();
        Runtime.getRuntime().addShutdownHook(new Thread(saver::save));
    }

    private void keepSaving() {
        try {
            while (true) {
                Thread.sleep(INTERVAL_MS);
                save();
            }
        } catch (InterruptedException stopped) {
            Thread.currentThread().interrupt();
        }
    }

    private synchronized void save() {
        byte[] data = RT.getAgent().getExecutionData(false);
        byte[] counters = withoutTimes(data);
        if (Arrays.equals(counters, saved)) {
            return;
        }
        try {
            // The move makes sure that a kill leaves a whole file.
            Files.move(Files.write(draft, data), file, StandardCopyOption.ATOMIC_MOVE);
            saved = counters;
        } catch (IOException error) {
            error.printStackTrace();
        }
    }

    /** The data begins with a header and the session's name, start time and time of dumping. */
    private static byte[] withoutTimes(byte[] data) {
        int nameLength = (data[6] & 0xff) << 8 | data[7] & 0xff;
        return Arrays.copyOfRange(data, 8 + nameLength + 2 * Long.BYTES, data.length);
    }
}
