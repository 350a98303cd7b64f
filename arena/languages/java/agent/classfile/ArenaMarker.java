import java.lang.classfile.Attributes;
import java.lang.classfile.ClassFile;
import java.lang.classfile.ClassModel;
import java.lang.classfile.ClassTransform;
import java.lang.classfile.instruction.LineNumber;
import java.lang.constant.ClassDesc;
import java.lang.constant.MethodTypeDesc;

/** Adds a call of ArenaAgent.hit to each line of a class, with the class-file API of Java 24 and later. */
final class ArenaMarker {
  /** Returns null for a class whose source is not watched. */
  static byte[] mark(String name, byte[] bytes) {
    ClassFile files = ClassFile.of();
    ClassModel model = files.parse(bytes);
    String file = model.findAttribute(Attributes.sourceFile()).map(it -> it.sourceFile().stringValue()).orElse("");
    String source = ArenaAgent.watchedSource(name, file);
    if (source == null) return null;
    return files.transformClass(model, ClassTransform.transformingMethodBodies((code, element) -> {
      code.with(element);
      if (element instanceof LineNumber number) {
        String place = source + ":" + number.line();
        ArenaAgent.write("code " + place);
        code.ldc(place);
        code.invokestatic(ClassDesc.of("ArenaAgent"), "hit", MethodTypeDesc.ofDescriptor("(Ljava/lang/String;)V"));
      }
    }));
  }
}
