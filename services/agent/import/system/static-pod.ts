// Finds the manifest from which a kubelet runs an etcd, and takes it away.
import { readdir, readFile, rename, rm, stat } from 'node:fs/promises';
import { basename, dirname, join, resolve } from 'node:path';
import { parse, YAMLError } from 'yaml';
import * as z from 'zod';
import { ifExists, replaceFile, syncFolder } from '../../../../shared/runtime/files.ts';
import { processesWith } from '../../../../shared/runtime/processes.ts';
import { ifReadable, textIfReadable } from '../../host/mounts/paths.ts';
import { type ProcessDetails, type ProcessSummary, readSummary } from './proc.ts';

const DEFAULT_FOLDER = '/etc/kubernetes/manifests';

const Words = z.array(z.coerce.string()).nullish();
const Pod = z.object({
  metadata: z.object({ name: z.string() }),
  spec: z.object({ containers: z.array(z.object({ command: Words, args: Words })) }),
});
type Pod = z.infer<typeof Pod>;
const KubeletConfiguration = z.object({ staticPodPath: z.string() });

function parseYaml<S extends z.ZodType>(schema: S, text = ''): z.output<S> | undefined {
  try {
    return schema.safeParse(parse(text, { uniqueKeys: false, logLevel: 'error' })).data;
  } catch (error) {
    // A kubelet passes over such a file too. The second kind of error is that of an alias with no anchor.
    if (error instanceof YAMLError || error instanceof ReferenceError) return undefined;
    throw error;
  }
}

export const parsePod = (text?: string): Pod | undefined => parseYaml(Pod, text);

/** Tells whether one of a pod's containers has the command of a process. */
export function runsCommand({ spec }: Pod, { argv, env }: Pick<ProcessDetails, 'argv' | 'env'>): boolean {
  const expand = (word: string) => word.replace(/\$\((\w+)\)/g, (whole, name) => env[name] ?? whole);
  const itsArgs = argv.slice(1);
  return spec.containers.some(({ command, args }) => {
    const words = [...(command ?? []), ...(args ?? [])].map(expand);
    const script = words.includes('-c') ? (words.at(-1) ?? '') : '';
    // A shell may have expanded variables in the values, so only the names of the flags can be compared.
    if (/\betcd\b/.test(script) && itsArgs.length > 0)
      return itsArgs.every((arg) => !arg.startsWith('-') || script.includes(arg.replace(/=.*/s, '')));
    // Without a command, the image names the program.
    const [program = '', ...rest] = command?.length ? words : [argv[0], ...words];
    const isNamed = Boolean(command?.length) || rest.length > 0;
    return isNamed && basename(program) === basename(argv[0] ?? '') && rest.join('\0') === itsArgs.join('\0');
  });
}

/** Any user can start a program by that name, so only root's count. */
export async function findKubelets(): Promise<ProcessSummary[]> {
  const found = await Promise.all((await processesWith('kubelet')).map(({ pid }) => readSummary(pid)));
  return found.flatMap((it) => (it?.user.uid === 0 && basename(it.argv[0] ?? '') === 'kubelet' ? it : []));
}

function findFlag(argv: string[], name: string): string | undefined {
  const words = argv.flatMap((word) =>
    word.startsWith(`${name}=`) ? [name, word.slice(name.length + 1)] : word,
  );
  return words.includes(name) ? words[words.lastIndexOf(name) + 1] : undefined;
}

async function readManifestPath({ argv }: ProcessSummary): Promise<string | undefined> {
  const [flag, config] = [findFlag(argv, '--pod-manifest-path'), findFlag(argv, '--config')];
  if (flag || !config) return flag;
  const path = parseYaml(KubeletConfiguration, await textIfReadable(config))?.staticPodPath;
  return path && resolve(dirname(config), path);
}

/** A kubelet reads every file whose name does not begin with a dot, whatever its ending. */
async function listManifests(path: string): Promise<string[]> {
  const names = await ifReadable(readdir(path));
  return names?.filter((name) => !name.startsWith('.')).map((name) => join(path, name)) ?? [path];
}

/** Returns the manifest that has a process's command, followed by any others that describe the same pod. */
export async function findManifests(process: ProcessDetails): Promise<string[]> {
  const configured = await Promise.all((await findKubelets()).map(readManifestPath));
  for (const folder of new Set([...configured.flatMap((it) => it || []), DEFAULT_FOLDER])) {
    const pods: { path: string; pod: Pod }[] = [];
    for (const path of await listManifests(folder)) {
      const pod = (await ifReadable(stat(path)))?.isFile() && parsePod(await textIfReadable(path));
      if (pod) pods.push({ path, pod });
    }
    const match = pods.find(({ pod }) => runsCommand(pod, process));
    if (!match) continue;
    const copies = pods.filter(
      ({ pod }) => pod.metadata.name === match.pod.metadata.name || runsCommand(pod, process),
    );
    return [...new Set([match, ...copies])].map(({ path }) => path);
  }
  return [];
}

/** Copies rather than renames, because `kept` may be on another disk. The copy is safe before the manifest goes. */
export async function removeManifest(manifest: string, kept: string): Promise<void> {
  const text = await ifExists(readFile(manifest));
  if (text) await replaceFile(kept, text);
  await rm(manifest, { force: true });
  await syncFolder(dirname(manifest));
}

export async function restoreManifest(manifest: string, kept: string, mode: number): Promise<void> {
  if (await ifExists(stat(manifest))) return;
  const draft = join(dirname(manifest), `.${basename(manifest)}`);
  await replaceFile(draft, await readFile(kept), { mode });
  await rename(draft, manifest);
  await syncFolder(dirname(manifest));
}
