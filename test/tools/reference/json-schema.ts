import { z } from 'zod';
import { ClusterDocument, FILE_VERSION } from '../../../shared/apply/cluster-file.ts';
import { Name } from '../../../shared/contracts/names.ts';

/** Draft 7 is what editors and AsyncAPI read. `input` leaves objects open, as readers should: fields get added. */
const OPTIONS = { target: 'draft-7', io: 'input', override } as const;

function override({
  zodSchema,
  jsonSchema,
}: {
  zodSchema: z.core.$ZodTypes;
  jsonSchema: z.core.JSONSchema.BaseSchema;
}): void {
  const { def } = zodSchema._zod;
  // Capitals are folded before the pattern is tried.
  if (zodSchema === Name) jsonSchema.pattern = jsonSchema.pattern?.replaceAll('a-z', 'A-Za-z');
  // A list whose length is checked before its items are.
  if (def.type === 'pipe' && def.in instanceof z.ZodArray && def.out instanceof z.ZodArray)
    jsonSchema.items = z.toJSONSchema(def.out, OPTIONS).items;
  if (jsonSchema.maximum === Number.MAX_SAFE_INTEGER) delete jsonSchema.maximum;
  if (jsonSchema.minimum === Number.MIN_SAFE_INTEGER) delete jsonSchema.minimum;
  if (jsonSchema.format === 'date-time') delete jsonSchema.pattern;
}

/** The JSON Schema of each of these. Where one holds another, it refers to it under `base`. */
export function jsonSchemasOf(named: Record<string, z.ZodType>, base: string): Record<string, object> {
  const registry = z.registry<{ id: string }>();
  for (const [id, schema] of Object.entries(named)) registry.add(schema, { id });
  const { schemas } = z.toJSONSchema(registry, { ...OPTIONS, uri: (id) => `${base}${id}` });
  return Object.fromEntries(
    Object.entries(schemas).map(([id, { $schema: _, $id: __, ...schema }]) => [id, schema]),
  );
}

export const clusterFileSchema = (): object => ({
  title: `Quorate cluster file, format ${FILE_VERSION}`,
  description: 'One document of a file for "quorate apply": a cluster, a list of clusters, or "clusters".',
  ...z.toJSONSchema(ClusterDocument, {
    ...OPTIONS,
    override(context) {
      override(context);
      if (context.jsonSchema.additionalProperties === false)
        context.jsonSchema.patternProperties = { '^x-': {} };
    },
  }),
});
