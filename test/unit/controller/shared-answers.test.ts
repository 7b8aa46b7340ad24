import { expect, test } from 'vitest';
import { sharingAnswers } from '../../../services/controller/agent-requests.ts';
import type { Message } from '../../../shared/bus/bus.ts';

const request = (host: string, body: string) => ({ subject: `quorate.certify.${host}`, body }) as Message;

test('only the same request of the same host shares an answer, and only until that is made', async () => {
  let made = 0;
  const answer = sharingAnswers(async () => ++made);
  const together = [request('a', 'x'), request('a', 'x'), request('b', 'x'), request('a', 'y')];
  expect(await Promise.all(together.map(answer))).toEqual([1, 1, 2, 3]);
  expect(await answer(request('a', 'x'))).toBe(4);
});

test('a request that has failed is answered anew', async () => {
  let attempts = 0;
  const answer = sharingAnswers(async () =>
    ++attempts > 1 ? 'signed' : Promise.reject(new Error('failed')),
  );
  await expect(answer(request('a', 'x'))).rejects.toThrow('failed');
  expect(await answer(request('a', 'x'))).toBe('signed');
});
