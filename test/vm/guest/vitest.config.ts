// For the suites that run inside the VM, where the checkout is read-only and everything is slow.
export default {
  cacheDir: "/tmp/vite",
  test: {
    root: "/project",
    include: ["test/vm/guest/*.suite.ts"],
    setupFiles: ["test/support/setup.ts"],
    cache: false,
    testTimeout: 600_000,
    hookTimeout: 600_000,
  },
};
