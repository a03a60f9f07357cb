// Writes numbered files with the given build until it is killed, and prints each number once it is durable.
const { entry, mount, cacheRoot, folder } = JSON.parse(process.argv[2]);
const { S3CachedFsManager } = await import(entry);
const fs = await new S3CachedFsManager({ cacheRoot }).mount(mount);
await fs.mkdir(folder);
for (let step = 0; ; step++) {
  await fs.batch(async (inner) => {
    await inner.writeFile(`${folder}/${step}`, `${step} `.repeat(30_000));
    await inner.appendFile(`${folder}/steps`, `${step}\n`);
  });
  console.log(step);
}
