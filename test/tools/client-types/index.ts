import { goTypes } from './go.ts';
import { readModel } from './model.ts';
import { pythonTypes } from './python.ts';

/** Returns the generated file of each client by its path, given the text of `schemas/asyncapi.json`. */
export function clientTypes(asyncApiText: string) {
  const model = readModel(JSON.parse(asyncApiText));
  return {
    'shared/go/types_gen.go': goTypes(model),
    'shared/python/src/quorate/types.py': pythonTypes(model),
  };
}
