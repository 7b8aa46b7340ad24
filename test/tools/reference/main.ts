import { mkdirSync, writeFileSync } from 'node:fs';
import { PUBLISHED } from './published.ts';

mkdirSync('schemas', { recursive: true });
for (const [path, text] of Object.entries(PUBLISHED)) {
  writeFileSync(path, text);
  console.log(`wrote ${path}`);
}
