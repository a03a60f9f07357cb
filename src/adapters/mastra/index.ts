export { S3CachedFilesystem, type S3CachedFilesystemOptions } from "./filesystem.ts";
export { S3CachedSandbox, type S3CachedSandboxOptions } from "./sandbox.ts";
