export { type Access, type WorkspaceHandlerOptions, workspaceHandler } from "./handler.ts";
