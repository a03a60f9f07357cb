import type { Tool } from "../call.ts";
import { cp } from "./cp.ts";
import { dd } from "./dd.ts";
import { du } from "./du.ts";
import { file } from "./file.ts";
import { find } from "./find/index.ts";
import { gunzip, gzip, zcat } from "./gzip.ts";
import { install } from "./install.ts";
import { link, ln } from "./ln.ts";
import { ls } from "./ls.ts";
import { mktemp } from "./mktemp.ts";
import { chgrp, chmod, chown, mkdir } from "./modes.ts";
import { mv } from "./mv.ts";
import { readlink, realpath } from "./realpath.ts";
import { rm, rmdir, unlink } from "./rm.ts";
import { stat } from "./stat.ts";
import { tar } from "./tar/index.ts";
import { touch } from "./touch.ts";
import { tree } from "./tree.ts";
import { truncate } from "./truncate.ts";
import { unzip } from "./unzip.ts";
import { which } from "./which.ts";
import { zgrep } from "./zgrep.ts";
import { zip } from "./zip.ts";

export const MENDED_FILE_TOOLS: Tool[] = [
  ...[chmod, cp, du, file, find, gunzip, gzip, ln, ls, mkdir],
  ...[mktemp, which, mv, readlink, rm, rmdir, stat, tar, touch, tree, zcat],
];

export const ADDED_FILE_TOOLS: Tool[] = [
  chgrp,
  chown,
  dd,
  install,
  link,
  realpath,
  truncate,
  unlink,
  unzip,
  zgrep,
  zip,
];
