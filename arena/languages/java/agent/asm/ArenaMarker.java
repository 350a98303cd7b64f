import jdk.internal.org.objectweb.asm.ClassReader;
import jdk.internal.org.objectweb.asm.ClassWriter;
import jdk.internal.org.objectweb.asm.Opcodes;
import jdk.internal.org.objectweb.asm.tree.AbstractInsnNode;
import jdk.internal.org.objectweb.asm.tree.ClassNode;
import jdk.internal.org.objectweb.asm.tree.InsnList;
import jdk.internal.org.objectweb.asm.tree.LdcInsnNode;
import jdk.internal.org.objectweb.asm.tree.LineNumberNode;
import jdk.internal.org.objectweb.asm.tree.MethodInsnNode;
import jdk.internal.org.objectweb.asm.tree.MethodNode;

/** Adds a call of ArenaAgent.hit to each line of a class, with the copy of ASM in Java 11 to 23. */
final class ArenaMarker {
  /** Returns null for a class whose source is not watched. */
  static byte[] mark(String name, byte[] bytes) {
    ClassNode model = new ClassNode();
    new ClassReader(bytes).accept(model, 0);
    String source = ArenaAgent.watchedSource(name, model.sourceFile);
    if (source == null) return null;
    for (MethodNode method : model.methods) {
      for (AbstractInsnNode node : method.instructions.toArray()) {
        if (node instanceof LineNumberNode) markLine(method.instructions, (LineNumberNode) node, source);
      }
    }
    ClassWriter writer = new ClassWriter(ClassWriter.COMPUTE_MAXS);
    model.accept(writer);
    return writer.toByteArray();
  }

  private static void markLine(InsnList code, LineNumberNode number, String source) {
    String place = source + ":" + number.line;
    ArenaAgent.write("code " + place);
    InsnList call = new InsnList();
    call.add(new LdcInsnNode(place));
    call.add(new MethodInsnNode(Opcodes.INVOKESTATIC, "ArenaAgent", "hit", "(Ljava/lang/String;)V", false));
    AbstractInsnNode first = number;
    while (first.getOpcode() < 0) first = first.getNext();
    // Stack frames name a new object by the label of its NEW, so nothing may come between the two.
    if (first.getOpcode() == Opcodes.NEW) code.insert(first, call);
    else code.insertBefore(first, call);
  }
}
