import manifest from '../../package.json' with { type: 'json' };
import { asyncApi } from '../../shared/contracts/asyncapi.ts';
import { clusterFileSchema } from '../../shared/contracts/json-schema.ts';

const textOf = (document: object) => `${JSON.stringify(document, null, 2)}\n`;

/** What each file under schemas/ should hold. */
export const PUBLISHED = {
  'schemas/cluster-file.schema.json': textOf(clusterFileSchema()),
  'schemas/asyncapi.json': textOf(asyncApi(manifest.version)),
};
