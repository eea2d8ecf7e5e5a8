// Runs a script against a page in headless Chromium, with no network, and prints its value as JSON.

const { existsSync } = require("fs");
const { chromium } = require("playwright-core");

const places = process.env.PATH.split(":").flatMap((folder) => {
  return ["chromium", "chromium-browser", "google-chrome"].map((name) => `${folder}/${name}`);
});

async function main() {
  const browser = await chromium.launch({
    executablePath: places.find(existsSync),
    args: [
      "--disable-background-networking",
      "--disable-quic",
      "--host-resolver-rules=MAP * ~NOTFOUND",
      "--enable-unsafe-swiftshader",
    ],
  });
  try {
    const page = await browser.newPage({ viewport: { width: 1280, height: 900 }, offline: true });
    const faults = [];
    page.setDefaultTimeout(120_000);
    const broken = new Promise((_, fail) => page.on("pageerror", fail));
    page.on("dialog", (dialog) => faults.push(`dialog: ${dialog.message()}`) && dialog.dismiss());
    page.on(
      "request",
      (request) =>
        /^(file|data|blob):/.test(request.url()) || faults.push(`request: ${request.url()}`),
    );
    const AsyncFunction = main.constructor;
    const script = new AsyncFunction("page", "require", process.argv[2]);
    const value = await Promise.race([broken, script(page, require)]);
    if (faults.length > 0) throw new Error(faults.join("\n"));
    console.log(JSON.stringify(value ?? null));
  } finally {
    await browser.close();
  }
}

main().catch((error) => {
  console.error(error);
  process.exitCode = 1;
});
