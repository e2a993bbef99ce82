// node tokenise.js GRAMMAR FILE…: prints each token and its scope, as VS Code's tokeniser finds them.
const fs = require("fs");
const oniguruma = require("vscode-oniguruma");
const textmate = require("vscode-textmate");

async function main([grammarPath, ...files]) {
  await oniguruma.loadWASM(fs.readFileSync(require.resolve("vscode-oniguruma/release/onig.wasm")));
  const registry = new textmate.Registry({
    onigLib: Promise.resolve(oniguruma),
    loadGrammar: async () => JSON.parse(fs.readFileSync(grammarPath, "utf8")),
  });
  const grammar = await registry.loadGrammar("source.rules");
  const tokensOf = (line) =>
    grammar
      .tokenizeLine(line, textmate.INITIAL)
      .tokens.map((token) => [line.slice(token.startIndex, token.endIndex), token.scopes.at(-1)]);
  const read = (file) => fs.readFileSync(file, "utf8").split("\n").flatMap(tokensOf);
  console.log(JSON.stringify(files.map(read)));
}

main(process.argv.slice(2));
