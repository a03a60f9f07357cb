import { afterAll, expect } from "vitest";
import { removeTempDirs } from "./temp.ts";

/** scripts/confine.sh may keep temporary files in memory. These suites are about a real disk, or too large for that. */
const ON_DISK = /\/test\/(checkout\/|sandbox\/|vm\/|walls\/|store\/directory-store|package\/install)/;

const disk = process.env.S3CFS_TEST_DISK;
if (disk && ON_DISK.test(expect.getState().testPath)) process.env.TMPDIR = disk;

afterAll(removeTempDirs);
