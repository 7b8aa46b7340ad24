#!/usr/bin/env node
// Becomes dist/cli/quorate.cjs, and runs a script that lies beside it. Node starts CommonJS sooner than an ES module.
const { readFileSync } = require('node:fs');
const { join } = require('node:path');
const { pathToFileURL } = require('node:url');
const { Script } = require('node:vm');

// The full script runs every command, so a cluster that is named `dev` costs only time.
const name = process.argv.some((word) => /^(dev|server|agent|backup)$/.test(word)) ? 'full' : 'client';
const filename = join(__dirname, `${name}.js`);
const source = readFileSync(filename, 'latin1');

// V8 checks little more than the length of the source, so a cache begins by naming its script's hash and its Node.
const label = `${source.slice(0, source.indexOf('\n'))} ${process.arch} ${JSON.stringify(process.versions)}\n`;

/** Only the build writes a cache. Without one that fits, as on another Node, the start is merely slower. */
function readCache() {
  try {
    const cache = readFileSync(join(__dirname, `${name}.cache`));
    return cache.toString('latin1', 0, label.length) === label ? cache.subarray(label.length) : undefined;
  } catch {
    return undefined;
  }
}

const script = new Script(source, { filename, cachedData: readCache() });
const start = () => script.runInThisContext()(require, pathToFileURL(filename).href);
start();

// For the build, which makes the cache, and for its test.
module.exports = { label, script, start };
