import { build, lib } from './targets.mjs';

/** Vitest runs this only before tests that import the package by its name: tsc is the slow part of a build. */
export const setup = () => build([lib]);
