import assert from "node:assert";
import { test } from "node:test";

test("the home page has a title", async () => {
  const page = await fetch(process.env.BASE_URL);
  assert.match(await page.text(), /<title>Welcome</);
});
