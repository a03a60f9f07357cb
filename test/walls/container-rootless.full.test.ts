import { chownSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe } from "vitest";
import { describeAsOtherUser, NOBODY } from "../support/other-user.ts";
import { canRunPodman, installPodman } from "../support/podman.ts";
import { containerSuites, startSuite } from "./container.ts";
// The library loads these at their first use, when the other user may be unable to read them.
import "../../src/machines/sandbox/network/proxy.ts";
import "../../src/machines/providers/container/plan.ts";

describe.runIf(canRunPodman)("container, under runc, with Podman", { timeout: 300_000 }, () => {
  if (!canRunPodman) return;
  const podman = installPodman("runc");
  chownSync(podman.folder, NOBODY, NOBODY);

  describeAsOtherUser(() => {
    beforeAll(() => {
      for (const name of ["HOME", "XDG_RUNTIME_DIR"]) {
        process.env[name] = join(podman.folder, name);
        mkdirSync(process.env[name], { mode: 0o700 });
      }
      podman.makeImages();
      // It ends the process in which Podman keeps its user namespace.
      return () => podman.podman("system", "migrate");
    });
    containerSuites(podman);
    startSuite(podman);
  });
});
