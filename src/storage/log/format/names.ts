/** Everything of a workspace lies in a folder of this name under its prefix. */
export const FOLDER = ".s3cfs";

/** Stands while a copy to this place is unfinished. */
export const COPY_NOTE = "copy";

/** What a copy has brought from outside its source. It is named as a pack, so that the copy's own collection takes it. */
export const COPY_INDEX = "data/0-0";

/** Put anew by a mount that only reads. Its time is all that it says. */
export const USE_TRACE = "used";

/** Padded, so that keys sort as their numbers do. */
export function recordName(seq: number): string {
  return `log/${String(seq).padStart(16, "0")}`;
}

export function packName(tenure: number, count: number): string {
  return `data/${tenure}-${count}`;
}

export function checkpointName(seq: number, tenure: number): string {
  return `checkpoints/${seq}-${tenure}`;
}

/** A marker's name says which checkpoint it marks, so that a collector needs only to list them. */
export function markerName(checkpoint: string, id: string): string {
  return `${checkpoint.replace("checkpoints/", "forks/")}-${id}`;
}

/** This, `tenureOfObject` and `checkpointOfMarker` give `undefined` for a name of another kind. */
export function seqOfRecord(name: string): number | undefined {
  return numberIn(/^log\/(\d{16})$/, name);
}

export function seqOfCheckpoint(name: string): number {
  return Number.parseInt(name.slice("checkpoints/".length), 10);
}

export function tenureOfObject(name: string): number | undefined {
  return numberIn(/^data\/(\d+)-\d+$/, name) ?? numberIn(/^checkpoints\/\d+-(\d+)$/, name);
}

export function checkpointOfMarker(name: string): string | undefined {
  const match = /^forks\/(\d+-\d+)-[0-9a-f]+$/.exec(name);
  return match ? `checkpoints/${match[1]}` : undefined;
}

function numberIn(pattern: RegExp, name: string): number | undefined {
  const match = pattern.exec(name);
  return match ? Number(match[1]) : undefined;
}
