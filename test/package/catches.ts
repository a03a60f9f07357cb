import ts from "typescript";

/** Functions that log the error which they are given, or throw it on. */
const LOGGING = [
  "logCaught",
  "logging",
  "failed",
  "reasonOf",
  "ifMissing",
  "ifNotFound",
  "unlessDamage",
  "rethrowFromHost",
];

const isCallOf = (node, name) =>
  ts.isCallExpression(node) && ts.isPropertyAccessExpression(node.expression) && node.expression.name.text === name;

function holds(node, wanted) {
  return wanted(node) || Boolean(ts.forEachChild(node, (child) => holds(child, wanted) || undefined));
}

/** What deals with an error at this node, if anything does. */
function handlerAt(node) {
  if (ts.isCatchClause(node)) return node;
  if (isCallOf(node, "catch")) return node.arguments[0];
  if (isCallOf(node, "then")) return node.arguments[1];
  if (!isCallOf(node, "on") && !isCallOf(node, "once")) return undefined;
  return node.arguments[0].text === "error" ? node.arguments[1] : undefined;
}

function alwaysThrows(handler) {
  const body = handler.block ?? handler.body;
  if (!body) return /(?:^|\.)reject$/.test(handler.getText());
  if (!ts.isBlock(body)) return isCallOf(body, "reject");
  const last = body.statements.at(-1);
  return last !== undefined && ts.isThrowStatement(last) && !holds(body, ts.isReturnStatement);
}

/** The handlers in a source file that may end an error's way without a line in the debug log. */
export function silentHandlers(file: ts.SourceFile): ts.Node[] {
  const logs = (node) => ts.isIdentifier(node) && LOGGING.includes(node.text);
  const silent = [];
  holds(file, (node) => {
    const handler = handlerAt(node);
    if (handler && !alwaysThrows(handler) && !holds(handler, logs)) silent.push(handler);
    return false;
  });
  return silent;
}
