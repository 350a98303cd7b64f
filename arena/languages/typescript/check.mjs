// Type-check files with TypeScript's own API, which gives each file's errors even if another does not parse.
// The argument is a JSON file with `files` and `project`. It prints a JSON list of the errors.
import fs from "node:fs";
import { createRequire } from "node:module";
import path from "node:path";
import process from "node:process";

const NOT_INSTALLED = 69;
const { files, project } = JSON.parse(fs.readFileSync(process.argv[2], "utf8"));

// The project's own TypeScript comes first, and then the one whose `tsc` is on PATH.
function loadTypeScript() {
  const programs = (process.env.PATH ?? "").split(path.delimiter).map((directory) => path.join(directory, "tsc"));
  const installed = programs.filter((program) => fs.existsSync(program)).map((program) => fs.realpathSync(program));
  for (const start of [path.join(project, "package.json"), ...installed]) {
    try {
      const found = createRequire(start)("typescript");
      if (found.createProgram && found.ModuleResolutionKind.Bundler) return found;
    } catch (error) {
      if (!/MODULE_NOT_FOUND|NOT_EXPORTED/.test(error.code)) throw error;
    }
  }
  process.exit(NOT_INSTALLED);
}

const ts = loadTypeScript();

// These options of the project say what its imports and its syntax mean. The others only set its own standards.
function projectOptions() {
  const file = path.join(project, "tsconfig.json");
  const host = { ...ts.sys, readDirectory: () => [], onUnRecoverableConfigFileDiagnostic() {} };
  const options = (fs.existsSync(file) && ts.getParsedCommandLineOfConfigFile(file, {}, host)?.options) || {};
  const kept = ["baseUrl", "paths", "pathsBasePath", "customConditions", "experimentalDecorators"];
  return Object.fromEntries(kept.filter((name) => name in options).map((name) => [name, options[name]]));
}

const directory = path.dirname(files[0]);
const program = ts.createProgram(files, {
  target: ts.ScriptTarget.ESNext,
  module: ts.ModuleKind.ESNext,
  moduleResolution: ts.ModuleResolutionKind.Bundler,
  moduleDetection: ts.ModuleDetectionKind.Force,
  jsx: ts.JsxEmit.Preserve,
  types: ["node", "bun"].filter((name) => fs.existsSync(path.join(directory, "node_modules/@types", name))),
  typeRoots: [path.join(directory, "node_modules/@types")],
  strict: true,
  useUnknownInCatchVariables: false,
  noUnusedLocals: true,
  allowImportingTsExtensions: true,
  esModuleInterop: true,
  resolveJsonModule: true,
  skipLibCheck: true,
  noEmit: true,
  ...projectOptions(),
});

const errors = [];
for (const file of files) {
  const source = program.getSourceFile(file);
  const syntax = program.getSyntacticDiagnostics(source);
  for (const diagnostic of syntax.length ? syntax : program.getSemanticDiagnostics(source)) {
    errors.push({
      file,
      line: source.text.slice(0, diagnostic.start).split("\n").length,
      last_line: source.text.slice(0, diagnostic.start + diagnostic.length).split("\n").length,
      code: diagnostic.code,
      message: ts.flattenDiagnosticMessageText(diagnostic.messageText, "\n"),
      is_syntax: syntax.length > 0,
    });
  }
}
process.stdout.write(JSON.stringify(errors));
