export { locate, programDirs } from './locate.ts';
export type { Program } from './programs.ts';
export { type ProvideOptions, provide } from './provide.ts';
