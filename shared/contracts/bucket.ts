import * as z from 'zod';

/** The characters of a prefix are those that S3 calls safe in a key. */
const URL_PATTERN = /^s3:\/\/([a-z0-9][a-z0-9.-]{1,61}[a-z0-9])((?:\/(?!\.\.?(?:\/|$))[\w!.*'()=-]+)*)\/?$/;

export const isBucketUrl = (text: string): boolean => /^\s*s3:/i.test(text);

/** A bucket with a prefix. `prefix` is empty or ends in a slash, and `url` does not. */
export const BucketUrl = z
  .string()
  .trim()
  .max(512)
  .regex(
    URL_PATTERN,
    'expected s3://BUCKET or s3://BUCKET/PREFIX, with the bucket in lower case and no spaces',
  )
  .transform((text) => {
    const [, bucket = '', path = ''] = URL_PATTERN.exec(text) ?? [];
    return { url: `s3://${bucket}${path}`, bucket, prefix: path && `${path.slice(1)}/` };
  });
export type BucketUrl = z.output<typeof BucketUrl>;
