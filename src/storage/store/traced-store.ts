import { count, type Step, traced } from "../../telemetry.ts";
import type { ObjectStore } from "./object-store.ts";

/** A span for each request. It goes inside the retries, so each try has its own. */
export function withTelemetry(store: ObjectStore, description: string): ObjectStore {
  function request<T>(
    operation: keyof ObjectStore,
    key: string | undefined,
    send: () => Promise<T>,
    describe?: (step: Step, answer: T) => void,
  ): Promise<T> {
    const attributes = () => ({
      "s3cfs.store": description,
      "s3cfs.store.operation": operation,
      "s3cfs.store.key": key,
    });
    return traced("store.request", attributes, (step) => {
      if (!step || !describe) return send();
      return Promise.resolve(send()).then((answer) => {
        describe(step, answer);
        return answer;
      });
    });
  }

  return {
    get: (key, options) =>
      request(
        "get",
        key,
        () => store.get(key, options),
        (step, object) => moved(step, "get", object?.body, object ? "ok" : "absent"),
      ),
    put: (key, body, options) =>
      request(
        "put",
        key,
        () => store.put(key, body, options),
        (step, { stored }) => moved(step, "put", body, stored ? "ok" : "condition failed"),
      ),
    list: (prefix, options) => request("list", prefix, () => store.list(prefix, options)),
    delete: (keys, options) => request("delete", keys[0], () => store.delete(keys, options)),
  };
}

function moved(step: Step, operation: "get" | "put", body: Uint8Array | undefined, outcome: string): void {
  step.set({ "s3cfs.bytes": body?.length, "s3cfs.store.outcome": outcome });
  count("store.bytes", body?.length ?? 0, { "s3cfs.store.operation": operation });
}
