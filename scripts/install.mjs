// Installs the dependencies, unless node_modules already matches the lock file.
import { installDependencies } from './lib/dependencies.mjs';

await installDependencies();
