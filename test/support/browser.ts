import { existsSync, readFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { chromium, type Locator, type Page } from 'playwright-core';
import { expect } from 'vitest';
import type { Scene } from './scene.ts';
import { serveScene } from './served-scene.ts';
import type { Site } from './site.ts';
import { test as base } from './test.ts';
import { until } from './until.ts';

const NAMES = ['chromium', 'chromium-browser', 'google-chrome'];
/** Without these flags, Chromium makes network requests of its own as it starts. */
const FLAGS = [
  '--disable-gpu',
  '--disable-quic',
  '--no-first-run',
  '--disable-background-networking',
  '--disable-component-update',
  '--disable-sync',
];
const TIMEOUT_MS = 60_000;

const executablePath =
  process.env.QUORATE_TEST_CHROMIUM ||
  process.env.PATH.split(delimiter)
    .flatMap((folder) => NAMES.map((name) => join(folder, name)))
    .find(existsSync);
const MISSING = `none of ${NAMES.join(', ')} is on PATH, and QUORATE_TEST_CHROMIUM is not set`;
if (!executablePath) {
  if (process.env.CI === 'true') throw new Error(`The browser tests must run in CI, but ${MISSING}.`);
  console.warn(`Skipping the browser tests: ${MISSING}.`);
}

/**
 * `test` with a `page` in Chromium. It fails if the page throws, opens a dialog, breaks its content security
 * policy, or asks for anything that is not on the site's own server.
 */
export const test = base.extend<{ page: Page }>({
  page: async ({ site, skip, task }, use) => {
    if (!executablePath) skip(MISSING);
    const browser = await chromium.launch({ executablePath, args: FLAGS });
    site.onClose(() => browser.close());
    const page = await browser.newPage({
      viewport: { width: 1280, height: 860 },
      timezoneId: 'Asia/Kolkata',
      ignoreHTTPSErrors: true,
    });
    page.setDefaultTimeout(TIMEOUT_MS);

    const faults: string[] = [];
    page.on('pageerror', (error) => faults.push(String(error.stack)));
    page.on('dialog', (dialog) => faults.push(`a dialog: ${dialog.message()}`));
    page.on('console', (line) => /Content.Security.Policy/i.test(line.text()) && faults.push(line.text()));
    page.on(
      'request',
      (it) => new URL(it.url()).host === new URL(site.httpUrl).host || faults.push(`asked for ${it.url()}`),
    );

    await use(page);
    if (task.result?.state === 'fail') console.error(await page.locator('body').innerText());
    expect(faults).toEqual([]);
  },
});

const TYPES = {
  'index.html': 'text/html',
  'app.js': 'text/javascript',
  'app.css': 'text/css',
  'icon.svg': 'image/svg+xml',
};

/** Serves the built dashboard at the site's address, from a projector whose log and clock the test controls. */
export function serveDashboard(site: Site, scene: Scene, token?: string) {
  const assets = Object.entries(TYPES).map(([name, type]) => ({
    path: name === 'index.html' ? '/' : `/${name}`,
    type: `${type}; charset=utf-8`,
    body: readFileSync(join('dist/cli/dashboard', name)),
  }));
  return serveScene(scene, token, { port: Number(new URL(site.httpUrl).port), assets });
}

export async function signIn(page: Page, token: string) {
  await page.getByLabel('Token').fill(token);
  await page.keyboard.press('Enter');
}

export const verdictHeading = (page: Page) => page.getByRole('heading', { level: 1 });
export const findSection = (page: Page, name: string) => page.getByRole('region', { name, exact: true });
export const findRow = (section: Locator, name: string) =>
  section.getByRole('row').filter({ has: section.page().getByRole('link', { name, exact: true }) });
export const findLane = (page: Page, host: string) =>
  page.locator('.lane').filter({ has: page.getByRole('list', { name: `Stages of ${host}`, exact: true }) });

/** Waits until the text of `locator`, with its whitespace collapsed, contains or matches `wanted`. */
export function shows(locator: Locator, wanted: string | RegExp) {
  const probe = async () => {
    const text = (await locator.allInnerTexts()).join(' ').replace(/\s+/g, ' ').trim();
    if (typeof wanted === 'string' ? text.includes(wanted) : wanted.test(text)) return true;
    throw new Error(`it shows "${text}"`);
  };
  return until(`${locator} shows ${wanted}`, probe, TIMEOUT_MS);
}

/** Presses Tab until `target` has the focus, which must be visible, and then Enter. */
export async function pressByKeyboard(target: Locator) {
  const { keyboard } = target.page();
  for (let tabs = 0; !(await target.evaluate((it) => it === document.activeElement)); tabs++) {
    expect(tabs, `presses of Tab on the way to ${target}`).toBeLessThan(100);
    await keyboard.press('Tab');
  }
  expect(await target.evaluate((it) => getComputedStyle(it).outlineStyle)).toBe('solid');
  await keyboard.press('Enter');
}

/** Runs in the page, and returns the texts whose contrast with their background is below WCAG's 4.5. */
function findFaintTexts() {
  const canvas = new OffscreenCanvas(1, 1).getContext('2d', { willReadFrequently: true });
  const luminanceOf = (layers: string[]) => {
    for (const colour of layers) {
      canvas.fillStyle = colour;
      canvas.fillRect(0, 0, 1, 1);
    }
    const [red, green, blue] = [...canvas.getImageData(0, 0, 1, 1).data].map((it) =>
      it <= 10 ? it / 3294.6 : ((it / 255 + 0.055) / 1.055) ** 2.4,
    );
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05;
  };
  const behind = (it: Element | null) =>
    it ? [...behind(it.parentElement), getComputedStyle(it).backgroundColor] : [];
  const hasText = (it: Element) =>
    [...it.childNodes].some((node) => node instanceof Text && node.data.trim());
  return [...document.body.querySelectorAll('*')]
    .filter((it) => hasText(it) && it.checkVisibility())
    .filter((it) => {
      const ratio = luminanceOf([...behind(it), getComputedStyle(it).color]) / luminanceOf(behind(it));
      return Math.max(ratio, 1 / ratio) < 4.5;
    })
    .map((it) => it.textContent);
}

/** Checks that the page is legible in light and dark mode, and fits a small phone, a tablet and a desktop. */
export async function expectLegible(page: Page) {
  const backgrounds = new Set<string>();
  for (const colorScheme of ['dark', 'light'] as const) {
    await page.emulateMedia({ colorScheme });
    backgrounds.add(await page.evaluate(() => getComputedStyle(document.body).backgroundColor));
    expect(await page.evaluate(findFaintTexts), `faint in ${colorScheme}`).toEqual([]);
  }
  expect(backgrounds.size).toBe(2);
  for (const width of [320, 1000, 1280]) {
    await page.setViewportSize({ width, height: 860 });
    expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBeLessThanOrEqual(width);
  }
}
