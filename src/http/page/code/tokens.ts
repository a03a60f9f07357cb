export interface Token {
  text: string;
  /** Its classes. */
  kind: string;
}

/** What the worker is asked. It answers "started", and then with the tokens of each line of each text, if it has a grammar. */
export interface Job {
  texts: string[];
  path: string;
}
