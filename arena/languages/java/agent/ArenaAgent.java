import java.io.FileOutputStream;
import java.io.IOException;
import java.lang.instrument.ClassFileTransformer;
import java.lang.instrument.Instrumentation;
import java.nio.charset.StandardCharsets;
import java.security.ProtectionDomain;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;

/**
 * Logs "code PLACE" for each line of the watched files as its class loads, and "ran PLACE" when it first runs.
 * A place is a source file's path below its source root, a colon and a line.
 */
public final class ArenaAgent implements ClassFileTransformer {
  private static final Set<String> seen = ConcurrentHashMap.newKeySet();
  private static final String watched = ":" + System.getenv("ARENA_JAVA_FILES") + ":";
  private static FileOutputStream log;

  public static void premain(String path, Instrumentation instrumentation) throws IOException {
    log = new FileOutputStream(path, true);
    instrumentation.addTransformer(new ArenaAgent());
  }

  /** The start of each watched line calls this. */
  public static void hit(String place) {
    if (seen.add(place)) write("ran " + place);
  }

  /** Returns the path of a class's source if that is watched, and otherwise null. */
  static String watchedSource(String className, String fileName) {
    String path = className.substring(0, className.lastIndexOf('/') + 1) + fileName;
    return watched.contains(":" + path + ":") ? path : null;
  }

  static synchronized void write(String entry) {
    try {
      log.write((entry + "\n").getBytes(StandardCharsets.UTF_8));
    } catch (IOException error) {
      // Watching must not change what the program does.
    }
  }

  @Override
  public byte[] transform(ClassLoader loader, String name, Class<?> old, ProtectionDomain domain, byte[] bytes) {
    String directory = name == null ? "?" : name.substring(0, name.lastIndexOf('/') + 1);
    if (!watched.contains(":" + directory) || !canSeeAgent(loader)) return null;
    try {
      return ArenaMarker.mark(name, bytes);
    } catch (RuntimeException error) {
      write("failed " + name);
      return null;
    }
  }

  private static boolean canSeeAgent(ClassLoader loader) {
    while (loader != null && loader != ArenaAgent.class.getClassLoader()) loader = loader.getParent();
    return loader != null;
  }
}
