import type { Socket } from "node:net";
import { pipedStream } from "../host/piped-stream.ts";

/** Joins this process's stdin and stdout to the supervisor's socket, until either ends. */
export function relay(socket: Socket, text: boolean): Promise<void> {
  return new Promise((resolve, reject) => {
    const outside = pipedStream(process.stdin, process.stdout, text);
    socket.on("error", reject).pipe(outside, { end: false });
    outside.on("error", reject).on("close", resolve).pipe(socket);
    // An empty write is done once all before it have left.
    socket.on("close", () => outside.write(Buffer.alloc(0), () => resolve()));
  });
}
