// Read a JSON list of texts, and print for each null or its syntax error as [message, line or 0].
import fs from "node:fs";
import vm from "node:vm";

function syntaxError(text) {
  try {
    new vm.SourceTextModule(text);
    return null;
  } catch (inModule) {
    try {
      new vm.Script(text, { filename: "script" });
      return null;
    } catch (inScript) {
      // A module's error has no line.
      const line = inScript.message === inModule.message && /:(\d+)$/m.exec(inScript.stack)?.[1];
      return [inModule.message, Number(line || 0)];
    }
  }
}

process.stdout.write(JSON.stringify(JSON.parse(fs.readFileSync(0, "utf8")).map(syntaxError)));
