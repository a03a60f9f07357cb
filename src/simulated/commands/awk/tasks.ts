import type { Bytes } from "../../workarounds/raw-bytes.ts";
import type { ExpressionCompiler } from "./expressions.ts";
import type { MainInput } from "./input.ts";
import type { Machine, Routine, Step } from "./machine.ts";
import { nameOf, store } from "./operators.ts";
import { NOTHING, partOf, type Tree, WHOLE_RECORD } from "./parse-expression.ts";
import type { Reader } from "./reader.ts";
import type { Runtime } from "./runtime.ts";
import { type Calling, sortInto } from "./sorting.ts";
import type { Streams } from "./streams.ts";
import { fatal, fromInput, type Scalar } from "./values.ts";
import { type Cell, cellOf } from "./variables.ts";

/** All that a program runs with. */
export interface Environment {
  runtime: Runtime;
  streams: Streams;
  machine: Machine;
  input: MainInput;
  routines: Map<string, Routine>;
}

/** Compiles the steps that may wait, or call the program's functions. Their operands do neither. */
export class TaskCompiler {
  readonly #environment: Environment;
  readonly #compile: ExpressionCompiler;

  constructor(environment: Environment, compile: ExpressionCompiler) {
    this.#environment = environment;
    this.#compile = compile;
  }

  /** Adds a step, which is made for the address after it. */
  emit(make: (next: number) => Step): void {
    const { steps } = this.#environment.machine;
    steps.push(make(steps.length + 1));
  }

  /** The result goes to the temporary variable in `slot`. */
  task(node: Tree, slot: number): void {
    const { machine, runtime } = this.#environment;
    const keep = (result: Scalar): void => {
      (machine.frame.cells[slot] as Cell).value = result;
    };
    if (node.kind === "call" || node.kind === "indirect") this.#call(node, keep);
    else if (node.kind === "getline") this.#awaiting(this.#getline(node), keep);
    else if (!node.text.startsWith("asort")) this.#awaiting(this.#onStreams(node), keep);
    else {
      const [source, how] = [this.#compile.array(partOf(node, 0)), this.#compile.text(partOf(node, 2))];
      const target = node.parts.length > 1 ? this.#compile.array(partOf(node, 1)) : source;
      this.calling(() => sortInto(runtime, source(), target(), how(), node.text === "asorti"), slot, keep);
    }
  }

  /** Runs work that calls the program's functions. It is kept in `slot` of the frame's progress meanwhile. */
  calling<Result>(start: () => Calling<Result>, slot: number, keep: (result: Result) => void): void {
    const { machine } = this.#environment;
    this.emit((next) => () => {
      machine.frame.progress[slot] = start();
      return next;
    });
    this.emit((next) => () => {
      const step = (machine.frame.progress[slot] as Calling<Result>).next(machine.result);
      if (!step.done)
        return this.#enter(
          step.value[0],
          step.value[1].map((arg) => cellOf(arg)),
          next - 1,
        );
      keep(step.value);
      return next;
    });
  }

  /** `print` and `printf`. */
  print(node: Tree): void {
    const { machine, streams } = this.#environment;
    const text = node.kind === "print" ? this.#line(partOf(node, 0).parts) : this.#formatted(partOf(node, 0).parts);
    const [how, target] = [node.text, this.#compile.text(partOf(node, 1))];
    this.emit((next) => () => {
      const name = how && target();
      const printed = text();
      const sink = how ? streams.sink(name) : streams.usual;
      if (sink) return streams.write(sink, printed) ? machine.pause(next) : next;
      return machine.wait(
        streams.openSink(how, name).then((opened) => {
          streams.write(opened, printed);
          return next;
        }),
      );
    });
  }

  #line(args: Tree[]): () => Bytes {
    const { runtime } = this.#environment;
    const { record, formatter } = runtime;
    const values = (args.length > 0 ? args : [WHOLE_RECORD]).map((arg) => {
      if (arg.kind !== "$") return this.#compile.value(arg);
      const field = this.#compile.fieldNumber(arg);
      return () => record.fieldToPrint(field());
    });
    return () => {
      let line = "";
      for (let index = 0; index < values.length; index++) {
        const value = (values[index] as () => Scalar)();
        if (index > 0) line += record.separator;
        line += typeof value === "number" ? formatter.number(value, runtime.outputFormat) : formatter.text(value);
      }
      return line + runtime.lineEnd;
    };
  }

  #formatted(args: Tree[]): () => Bytes {
    if (args.length === 0) return () => fatal("printf: no arguments");
    return this.#compile.text({ kind: "builtin", text: "sprintf", parts: args });
  }

  #enter(name: string, args: Cell[], returnTo: number, known?: Routine): number {
    const routine = known ?? this.#environment.routines.get(name) ?? fatal(`function \`${name}' not defined`);
    if (args.length > routine.params) {
      this.#environment.runtime.warn(`function \`${name}' called with more arguments than declared`);
      args.length = routine.params;
    }
    return this.#environment.machine.call(routine, args, returnTo);
  }

  #call({ kind, text, parts }: Tree, keep: (result: Scalar) => void): void {
    const { machine, routines } = this.#environment;
    const name = kind === "call" ? () => text : this.#compile.text(parts[0] ?? NOTHING);
    const args = parts.slice(kind === "call" ? 0 : 1).map((arg) => this.#compile.argument(arg));
    const known = routines.get(text);
    this.emit(
      (next) => () =>
        this.#enter(
          name(),
          args.map((arg) => arg()),
          next,
          known,
        ),
    );
    this.emit((next) => () => {
      keep(machine.result);
      return next;
    });
  }

  #awaiting(work: () => number | Promise<number>, keep: (result: Scalar) => void): void {
    const { machine } = this.#environment;
    this.emit((next) => {
      const proceed = (result: number): number => {
        keep(result);
        return next;
      };
      return () => {
        const result = work();
        return typeof result === "number" ? proceed(result) : machine.wait(result.then(proceed));
      };
    });
  }

  #onStreams(node: Tree): () => Promise<number> {
    const { streams } = this.#environment;
    const [name, end] = [this.#compile.text(partOf(node, 0)), this.#compile.text(partOf(node, 1))];
    if (node.text === "close") return () => streams.close(name(), end());
    return node.text === "system" ? () => streams.system(name()) : () => streams.flush(name());
  }

  #getline(node: Tree): () => number | Promise<number> {
    const { runtime, streams, input } = this.#environment;
    const [how, source, target] = [node.text, this.#compile.text(partOf(node, 0)), partOf(node, 1)];
    const cell = target === NOTHING ? undefined : this.#compile.cell(target);
    const deliver = (record: Bytes | undefined, into: Cell | undefined): number => {
      if (record === undefined) return 0;
      if (into) store(into, fromInput(record), nameOf(target));
      else runtime.record.load(record);
      return 1;
    };
    if (!how)
      return () => {
        const into = cell?.();
        const record = input.take();
        return record === undefined ? input.read().then((later) => deliver(later, into)) : deliver(record, into);
      };

    const terminator = runtime.variable("RT");
    const readFrom = (reader: Reader | undefined, into: Cell | undefined): number | Promise<number> => {
      if (!reader) return -1;
      const record = reader.next(runtime.recordEnd);
      if (record === undefined && !reader.isComplete) return reader.fill().then(() => readFrom(reader, into));
      if (record !== undefined) terminator.value = reader.terminator;
      return deliver(record, into);
    };
    return () => {
      const [name, into] = [source(), cell?.()];
      const reader = streams.source(name);
      return reader ? readFrom(reader, into) : streams.openSource(how, name).then((opened) => readFrom(opened, into));
    };
  }
}
