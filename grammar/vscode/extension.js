const { workspace } = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

let client;

exports.activate = () => {
  const command = workspace.getConfiguration("rulesim").get("command");
  client = new LanguageClient("rulesim", { command, args: ["lsp"] }, {
    documentSelector: [{ language: "rules" }, { scheme: "file", pattern: "**/*.toml" }],
    synchronize: { fileEvents: workspace.createFileSystemWatcher("**/*.{rules,toml,csv,tsv,txt,xlsx,xlsm,xls,ods}") },
  });
  return client.start();
};

exports.deactivate = () => client?.stop();
