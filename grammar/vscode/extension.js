const { commands, window, workspace } = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

const FILES = "**/*.{rules,toml,csv,tsv,txt,xlsx,xlsm,xls,ods}";
let client;

exports.activate = async () => {
  const command = workspace.getConfiguration("rulesim").get("command");
  client = new LanguageClient("rulesim", { command, args: ["lsp"] }, {
    documentSelector: [{ language: "rules" }, { scheme: "file", pattern: "**/*.toml" }],
    synchronize: { fileEvents: workspace.createFileSystemWatcher(FILES) },
  });
  try {
    await client.start();
  } catch {
    client = undefined;
    const advice = `Cannot start "${command} lsp". Install rulesim with its lsp extra, and set rulesim.command to its path.`;
    if (await window.showErrorMessage(advice, "Set rulesim.command")) {
      commands.executeCommand("workbench.action.openSettings", "rulesim.command");
    }
  }
};

exports.deactivate = () => client?.stop();
