// Disks that this machine lacks: one whose clock stands still, one that is full, and one that ignores letter case.
const fs = require("node:fs");

/** In a supervisor. The file `settings` says which, and may change its `room` later. */
module.exports = (settings) => {
  const real = { ...fs };
  const disk = () => JSON.parse(real.readFileSync(settings, "utf8"));
  const { lacksClock, foldsCase } = disk();
  const timed = (stats) => (lacksClock && stats?.ctimeNs ? Object.assign(stats, { ctimeNs: 1n }) : stats);
  const fold = (path) => (foldsCase && typeof path === "string" ? path.replace(/\/readme$/, "/README") : path);
  Object.assign(fs, {
    lstatSync: (path, options) => timed(real.lstatSync(fold(path), options)),
    statSync: (path, options) => timed(real.statSync(path, options)),
    fstatSync: (file, options) => timed(real.fstatSync(file, options)),
    openSync: (path, ...rest) => real.openSync(fold(path), ...rest),
    renameSync: (from, to) => real.renameSync(from, fold(to)),
    writeSync(file, bytes, ...rest) {
      if (bytes.length > (disk().room ?? Infinity))
        throw Object.assign(new Error("ENOSPC: no space left on device"), { code: "ENOSPC", syscall: "write" });
      return real.writeSync(file, bytes, ...rest);
    },
  });
};
