/** What a call gets that is made for a command that was stopped, or has ended. It is no failure of the workspace. */
export class CommandStopped extends Error {
  readonly code = "ECANCELED";

  constructor() {
    super("ECANCELED: the command was stopped");
  }
}
