import { fauxAssistantMessage, fauxProvider, fauxToolCall } from "@earendil-works/pi-ai";

const ADD = `echo 'export const greet = () => "hello";' > greet.mjs
  echo 'import { greet } from "./greet.mjs"; greet();' > greet.test.mjs
  node --test && git add . && git commit -qm "Add a greet function"; echo "The token is $GIT_TOKEN"`;
const SHOUT = 'sed -i s/hello/HELLO/ greet.mjs && node --test && git commit -qam "Shout"';

const faux = fauxProvider({ provider: "scripted", models: [{ id: "coder" }] });
faux.setResponses([
  ({ messages }) => {
    const command = JSON.stringify(messages).includes("make it shout") ? SHOUT : ADD;
    return fauxAssistantMessage([fauxToolCall("bash", { command })], { stopReason: "toolUse" });
  },
  ({ messages }) => fauxAssistantMessage(messages.findLast(({ role }) => role === "toolResult").content[0].text),
]);

/** Stands in for the model of the guide to a coding agent. It runs one command, and replies with the output. */
export const { provider } = faux;
