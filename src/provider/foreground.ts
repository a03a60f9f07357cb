export interface Terminal {
  columns: number;
  rows: number;
}

/** For a command that a person is watching, as under `s3cfs run`. */
export interface Foreground {
  /** Runs in place of the text, which then only labels the commit: a script, or a program and its arguments. */
  command?: string | string[];
  /** Granted where the sandbox can make one. All output then comes on stdout. */
  terminal?: Terminal;
  onStart?(program: Program, hasTerminal: boolean): void;
}

export interface Program {
  /** Its shell has exited, and its output is delivered. */
  ended: Promise<unknown>;
  signal(name: string): void;
  resize(columns: number, rows: number): void;
}
