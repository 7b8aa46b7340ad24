import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { Address, etcdUrl, PortRangeText } from '../../../shared/contracts/address.ts';
import { Condition } from '../../../shared/contracts/conditions.ts';
import { LIMITS } from '../../../shared/contracts/limits.ts';
import { Name, StoredName } from '../../../shared/contracts/names.ts';
import { parseValue } from '../../../shared/contracts/parse.ts';
import { SettingsInput } from '../../../shared/contracts/settings.ts';
import { isVersion } from '../../../shared/etcd/version.ts';
import { awkwardText, forAll } from '../../support/property.ts';

const complaintOf = (schema, value) => parseValue(schema, value, 'field').error?.message;

test.for(Object.entries({ Name, Address, PortRangeText, Condition, SettingsInput }))(
  '%s takes any value without throwing, and a complaint is short and names the field',
  ([, schema]) => {
    const long = fc.constant('x'.repeat(50_000));
    forAll(fc.oneof(awkwardText, fc.array(awkwardText), fc.jsonValue(), long), (value) => {
      const complaint = complaintOf(schema, value) ?? 'field: none';
      expect(complaint).toMatch(/^field: /);
      expect(complaint.length).toBeLessThan(3000);
    });
  },
);

describe('names', () => {
  test.for(['a', '9054', 'db_1-x', 'x'.repeat(63)])('%s is one', (name) => {
    expect(Name.parse(name.toUpperCase())).toBe(name);
  });

  test.for(['', 'a.b', '*', '>', 'a b', '-a', '_a', '..', 'a/b', 'a\n', 'é', 'x'.repeat(64)])(
    '%j is none',
    (name) => expect(complaintOf(Name, name)).toContain('is not a name'),
  );

  test('whatever is accepted can be stored, and is one token of a subject', () => {
    forAll(fc.oneof(awkwardText, fc.stringMatching(/^[\w-]{1,70}$/)), (text) => {
      const name = Name.safeParse(text).data ?? 'refused';
      expect(StoredName.parse(name)).toBe(Name.parse(name));
      expect(name).not.toMatch(/[\s.*>/]/);
    });
  });
});

describe('addresses', () => {
  test.for([
    ['10.0.0.1', 'http://10.0.0.1:2380'],
    ['::1', 'http://[::1]:2380'],
    ['[::1]', 'http://[::1]:2380'],
    ['2001:DB8:0:0:0:0:0:0001', 'http://[2001:db8::1]:2380'],
    ['Db-1.Example.COM.', 'http://db-1.example.com:2380'],
  ])('%s gives the URL %s', ([text, url]) => {
    expect(etcdUrl(Address.parse(text), 2380)).toBe(url);
  });

  test.for(['', 'http://a', 'a:2379', 'fe80::1%eth0', '10.0.0.256', '10.1', '[10.0.0.1]', 'a..b', 'a,b=c'])(
    '%j is refused',
    (text) => expect(complaintOf(Address, text)).toContain('not an IP address or a DNS name'),
  );

  test('the canonical form is its own canonical form', () => {
    forAll(fc.oneof(fc.ipV4(), fc.ipV6(), fc.domain()), (text) => {
      const address = Address.parse(text);
      expect(Address.parse(address)).toBe(address);
    });
  });

  test('all spellings of an IPv6 address come to one', () => {
    const group = fc.oneof(fc.constant(0), fc.nat(0xffff));
    forAll(fc.array(group, { minLength: 8, maxLength: 8 }), (groups) => {
      const short = groups.map((it) => it.toString(16));
      const padded = short.map((it) => it.padStart(4, '0').toUpperCase());
      expect(Address.parse(`[${padded.join(':')}]`)).toBe(Address.parse(short.join(':')));
    });
  });
});

describe('port ranges', () => {
  test('a range is accepted exactly if it holds two or more real ports', () => {
    const port = fc.oneof(fc.nat(70_000), fc.constantFrom(0, 1, 65_535, 65_536));
    forAll(fc.tuple(port, port), ([first, last]) => {
      const valid = first >= 1 && first < last && last <= 65_535;
      expect(PortRangeText.safeParse(`${first}-${last}`).data).toEqual(valid ? { first, last } : undefined);
    });
  });

  test.for(['2379', '2379-', '2379,2380', '1e3-2e3', ' 1-2'])('%j is refused, with an example', (text) => {
    expect(complaintOf(PortRangeText, text)).toContain('such as 2379-2380');
  });
});

describe('settings', () => {
  test('the list and the object form, in any order, give the same text', () => {
    const settings = fc.dictionary(fc.stringMatching(/^x[a-z-]{0,9}$/), fc.string(), { maxKeys: 6 });
    forAll(settings, (object) => {
      const lines = Object.entries(object).map(([flag, value]) => `--${flag}=${value}`);
      const parsed = SettingsInput.parse(object);
      expect(parsed).toEqual({ ...object });
      expect(JSON.stringify(SettingsInput.parse(lines.toReversed()))).toBe(JSON.stringify(parsed));
    });
  });

  test('numbers and booleans become text', () => {
    expect(SettingsInput.parse({ 'snapshot-count': 5, 'pre-vote': false })).toEqual({
      'pre-vote': 'false',
      'snapshot-count': '5',
    });
  });

  test.for([
    ...['name', 'data-dir', 'wal-dir', 'initial-cluster-token', 'force-new-cluster', 'discovery-srv'],
    ...['listen-peer-urls', 'advertise-client-urls', 'peer-cert-file', 'log-outputs', 'config-file'],
  ])('%s belongs to Quorate', (flag) => {
    expect(complaintOf(SettingsInput, [`${flag}=x`])).toContain(`${flag} cannot be set`);
  });

  test.for([
    [['snapshot-count'], 'not of the form flag=value'],
    [['a=1', '--a=2'], 'set twice'],
    [['__proto__=1'], 'not the name of an etcd flag'],
    [['a=1\n--name=b'], 'control character'],
    [[`a=${'x'.repeat(LIMITS.settingChars + 1)}`], 'longer than'],
    [Array.from({ length: LIMITS.settings + 1 }, (_, n) => `a${n}=1`), 'over the limit'],
  ])('bad settings are refused (%#)', ([lines, complaint]) => {
    expect(complaintOf(SettingsInput, lines)).toContain(complaint);
  });

  test('a wanted version matches whole numbers only', () => {
    const versions = ['3.5.1', '3.5.16', '3.50.1'];
    expect(versions.filter((it) => isVersion(it, '3.5'))).toEqual(['3.5.1', '3.5.16']);
    expect(versions.filter((it) => isVersion(it, '3.5.1'))).toEqual(['3.5.1']);
  });
});

describe('conditions', () => {
  test.for([
    ['settled', { kind: 'settled' }],
    ['voters=3', { kind: 'voters', count: 3 }],
    ['members=2', { kind: 'members', count: 2 }],
    ['hosts=A,b', { kind: 'hosts', hosts: ['a', 'b'] }],
    ['member/Boot=removed', { kind: 'member', host: 'boot', stage: 'removed' }],
  ])('%s is understood', ([text, meaning]) => {
    expect(Condition.parse(text)).toEqual({ ...meaning, text });
  });

  test.for([
    ['ready', 'use available, healthy'],
    ['voters>=3', 'use available, healthy'],
    ['voters=0', 'from 1 to 99'],
    ['members=2.0', 'from 1 to 99'],
    ['hosts=', 'give host names'],
    ['hosts=a,A', 'named twice'],
    ['member/=voter', 'give a host name'],
    ['member/a=up', 'the stage must be one of'],
  ])('%s is refused: %s', ([text, complaint]) => {
    expect(complaintOf(Condition, text)).toContain(complaint);
  });
});
