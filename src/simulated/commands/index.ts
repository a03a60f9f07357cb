import { awk, gawk } from "./awk/index.ts";
import { shells } from "./bash.ts";
import { bc } from "./bc/index.ts";
import type { Tool } from "./call.ts";
import { cat, tee } from "./cat.ts";
import { cmp } from "./cmp.ts";
import { column } from "./column.ts";
import { cut } from "./cut.ts";
import { date } from "./date.ts";
import { diff } from "./diff/index.ts";
import { checksum, cksum } from "./digests.ts";
import { base32, base64 } from "./encodings.ts";
import { env, launchers, printenv } from "./env.ts";
import { expr } from "./expr.ts";
import { ADDED_FILE_TOOLS, MENDED_FILE_TOOLS } from "./files/index.ts";
import { fmt } from "./fmt.ts";
import { head, tail } from "./head-tail.ts";
import { hexdump } from "./hexdump.ts";
import { iconv } from "./iconv.ts";
import { comm, join } from "./join.ts";
import { jq } from "./jq.ts";
import { nl, paste, rev, shuf, tac } from "./lines.ts";
import { hostname, id, nproc, uname, whoami } from "./machine.ts";
import { numfmt } from "./numfmt.ts";
import { od } from "./od.ts";
import { patch } from "./patch/index.ts";
import { echo, printf } from "./printf.ts";
import { searchTools } from "./search.ts";
import { sed } from "./sed/index.ts";
import { seq } from "./seq.ts";
import { basename, dirname, envsubst, factor, sync, tsort } from "./small-tools.ts";
import { sort } from "./sort.ts";
import { csplit, split } from "./split.ts";
import { sqlite3 } from "./sqlite3/index.ts";
import { strings } from "./strings.ts";
import { expand, fold, unexpand } from "./tabs.ts";
import { sleep, timeout } from "./timeout.ts";
import { tr } from "./tr.ts";
import { uniq } from "./uniq.ts";
import { wc } from "./wc.ts";
import { xargs } from "./xargs.ts";
import { xxd } from "./xxd.ts";
import { yes } from "./yes.ts";

/** These take the place of just-bash's. test/shell/upstream-commands.test.ts shows why each is needed. */
export const MENDED: Tool[] = [
  ...MENDED_FILE_TOOLS,
  ...[awk, base64, column, cut, date, diff, echo, env, expr, head, jq, nl, od, paste, printenv, printf],
  ...[
    sed,
    seq,
    sort,
    sqlite3,
    tac,
    tail,
    tr,
    uniq,
    wc,
    xargs,
    yes,
    ...shells,
    timeout,
    rev,
    expand,
    unexpand,
    fold,
    join,
    comm,
    split,
    basename,
    dirname,
    whoami,
    hostname,
    sleep,
    strings,
    cat,
    tee,
    ...searchTools,
    ...["md5", "sha1", "sha256"].map(checksum),
  ],
];

/** just-bash lacks these. */
export const ADDED: Tool[] = [
  ...ADDED_FILE_TOOLS,
  id,
  nproc,
  sync,
  uname,
  factor,
  tsort,
  envsubst,
  csplit,
  fmt,
  cksum,
  base32,
  bc,
  cmp,
  gawk,
  hexdump,
  ...["sha224", "sha384", "sha512"].map(checksum),
  iconv,
  numfmt,
  patch,
  shuf,
  ...launchers,
  xxd,
];
