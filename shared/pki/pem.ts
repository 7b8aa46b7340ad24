import { X509Certificate } from 'node:crypto';

/** Returns the certificates in a PEM text, whatever else it holds. It throws if one of them is damaged. */
export const parseCertificates = (pem: string): X509Certificate[] =>
  [...pem.matchAll(/-----BEGIN CERTIFICATE-----([^-]*)-----END CERTIFICATE-----/g)].map(
    ([, base64 = '']) => new X509Certificate(Buffer.from(base64, 'base64')),
  );

export const isIssuedBy = (certificate: X509Certificate, ca: X509Certificate): boolean =>
  certificate.issuer === ca.subject && certificate.verify(ca.publicKey);

export const isSelfSigned = (certificate: X509Certificate): boolean => isIssuedBy(certificate, certificate);
