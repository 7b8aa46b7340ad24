import { readFile } from 'node:fs/promises';

/** The page may load from and call only its own server, and may run no inline script or style. */
export const CONTENT_SECURITY_POLICY = [
  "default-src 'none'",
  "script-src 'self'",
  "style-src 'self'",
  "img-src 'self'",
  "connect-src 'self'",
  "base-uri 'none'",
  "form-action 'self'",
  "frame-ancestors 'none'",
].join('; ');

export interface Asset {
  /** The URL path at which the file is served. */
  path: string;
  type: string;
  body: Buffer;
}

const TYPES = {
  'index.html': 'text/html; charset=utf-8',
  'app.js': 'text/javascript; charset=utf-8',
  'app.css': 'text/css; charset=utf-8',
  'icon.svg': 'image/svg+xml',
};

/** Reads the dashboard's files, which the build puts beside the CLI's bundle. */
export const loadDashboard = (): Promise<Asset[]> =>
  Promise.all(
    Object.entries(TYPES).map(async ([name, type]) => ({
      path: name === 'index.html' ? '/' : `/${name}`,
      type,
      body: await readFile(new URL(`dashboard/${name}`, import.meta.url)),
    })),
  );
