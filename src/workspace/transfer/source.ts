/** What an import reads from. Paths are relative, the source itself is `""`, and folders precede their contents. */
export type SourceEntry =
  SourceFile | SourceReference | ({ path: string; type: "directory" } & Attributes) | SourceLink | HardLink;

export interface Attributes {
  mode?: number;
  mtime?: Date;
}

export type SourceLink = { path: string; type: "symlink"; target: string } & Attributes;

/** Another name of the file or symlink at `from`. */
export type HardLink = { path: string; type: "link"; from: string };

export interface SourceFile {
  path: string;
  type: "file";
  size: number;
  /** The same text for as long as the bytes and attributes are, where the source can tell without being read. */
  version?: string;
  open(): Promise<OpenFile>;
}

/** An object of the workspace's own store, which stays where it is. */
export interface SourceReference {
  path: string;
  type: "reference";
  key: string;
  size: number;
  etag: string;
  mtime: Date;
}

export interface OpenFile extends Attributes {
  body: AsyncIterable<Uint8Array> | Iterable<Uint8Array>;
  /** The body is a symlink's target. A bucket's listing cannot tell. */
  symlink?: boolean;
}
