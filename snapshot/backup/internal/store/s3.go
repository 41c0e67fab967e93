package store

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/s3utils"
)

// Scheme starts the name of everything in S3.
const Scheme = "s3://"

// attempts is how often a request is made before it has failed.
const attempts = 8

// S3Options replace what the AWS environment variables and the profile say.
type S3Options struct{ Endpoint, Region, CAFile string }

// S3 is the objects directly under a prefix.
type S3 struct {
	client         *minio.Core
	bucket, prefix string
}

// NewS3 takes s3://bucket/prefix. It finds the credentials, and does not yet call the server.
func NewS3(ctx context.Context, name string, options S3Options) (*S3, error) {
	bucket, prefix, _ := strings.Cut(strings.TrimPrefix(name, Scheme), "/")
	if strings.Contains(bucket, "@") {
		return nil, misconfiguredf("an s3:// name takes no credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
	}
	if err := s3utils.CheckValidBucketName(bucket); err != nil || strings.Contains(bucket, ":") {
		return nil, misconfiguredf("%q is not a bucket's name; write s3://bucket/prefix, and give the server with --s3-endpoint", bucket)
	}
	shared, err := readProfile()
	if err != nil {
		return nil, err
	}
	endpoint, err := parseEndpoint(cmp.Or(options.Endpoint, os.Getenv("AWS_ENDPOINT_URL_S3"), os.Getenv("AWS_ENDPOINT_URL"), shared["endpoint_url"], "s3.amazonaws.com"))
	if err != nil {
		return nil, err
	}
	transport, err := newTransport(cmp.Or(options.CAFile, os.Getenv("AWS_CA_BUNDLE"), shared["ca_bundle"]))
	if err != nil {
		return nil, err
	}
	region := cmp.Or(options.Region, os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION"), shared["region"])
	login, err := findCredentials(ctx, shared, region, transport)
	if err != nil {
		return nil, err
	}
	client, err := minio.NewCore(endpoint.Host, &minio.Options{
		Creds: login, Secure: endpoint.Scheme == "https", Region: region, Transport: trustOnce{transport}, MaxRetries: attempts,
	})
	if err != nil {
		return nil, misconfiguredf("the S3 endpoint %s: %w", endpoint, err)
	}
	return (&S3{client: client, bucket: bucket}).under(prefix), nil
}

// under returns the store at another prefix of the same bucket.
func (s *S3) under(prefix string) *S3 {
	if prefix != "" && !strings.HasSuffix(prefix, "/") {
		prefix += "/"
	}
	return &S3{client: s.client, bucket: s.bucket, prefix: prefix}
}

// Parent returns the store that holds this one's prefix as a key, and that key's name there.
func (s *S3) Parent() (*S3, string) {
	key := strings.TrimSuffix(s.prefix, "/")
	cut := strings.LastIndex(key, "/") + 1
	return s.under(key[:cut]), key[cut:]
}

func parseEndpoint(text string) (*url.URL, error) {
	if text = strings.TrimSpace(text); !strings.Contains(text, "://") {
		text = "https://" + text
	}
	endpoint, err := url.Parse(text)
	if err != nil || endpoint.Host == "" || endpoint.User != nil || strings.Trim(endpoint.Path, "/") != "" || endpoint.Scheme != "http" && endpoint.Scheme != "https" {
		return nil, misconfiguredf("the S3 endpoint must be http[s]://host[:port], with no user, bucket or path")
	}
	return endpoint, nil
}

// Locate implements Store.
func (s *S3) Locate(name string) string { return Scheme + s.bucket + "/" + s.prefix + name }

// List implements Store.
func (s *S3) List(ctx context.Context) (objects []Object, _ error) {
	for info := range s.client.ListObjectsIter(ctx, s.bucket, minio.ListObjectsOptions{Prefix: s.prefix}) {
		if info.Err != nil {
			return nil, s.explain("list", "", info.Err)
		}
		if name := strings.TrimPrefix(info.Key, s.prefix); name != "" && !strings.Contains(name, "/") {
			objects = append(objects, Object{Name: name, Bytes: info.Size, Modified: info.LastModified, version: info.ETag})
		}
	}
	return objects, ctx.Err()
}

// Stat implements Store.
func (s *S3) Stat(ctx context.Context, name string) (Object, error) {
	info, err := s.client.StatObject(ctx, s.bucket, s.prefix+name, minio.StatObjectOptions{})
	return Object{Name: name, Bytes: info.Size, Modified: info.LastModified, version: info.ETag}, s.explain("look up", name, err)
}

// Remove implements Store.
func (s *S3) Remove(ctx context.Context, name string) error {
	return s.explain("remove", name, s.client.RemoveObject(ctx, s.bucket, s.prefix+name, minio.RemoveObjectOptions{}))
}

// explain adds the place and the next step to an error of the server's.
func (s *S3) explain(verb, name string, err error) error {
	if err == nil {
		return nil
	}
	what := verb + " " + s.Locate(name)
	var answer minio.ErrorResponse
	errors.As(err, &answer)
	switch {
	case answer.Code == minio.NoSuchKey:
		return fmt.Errorf("%s: %w", what, fs.ErrNotExist)
	case answer.Code == minio.NoSuchBucket:
		return misconfiguredf("%s: there is no such bucket at %s; create it, or check the name", what, s.client.EndpointURL())
	case answer.StatusCode == http.StatusForbidden:
		return misconfiguredf("%s: %w (%s); check the AWS credentials and what they may do", what, fs.ErrPermission, answer.Code)
	case answer.Code == minio.AuthorizationHeaderMalformed || answer.StatusCode == http.StatusMovedPermanently:
		return misconfiguredf("%s: %w; give the bucket's region with --s3-region", what, err)
	case errors.As(err, new(x509.UnknownAuthorityError)), errors.As(err, new(*tls.CertificateVerificationError)):
		return misconfiguredf("%s: %w; give the server's CA with --s3-ca", what, err)
	}
	return fmt.Errorf("%s: %w", what, err)
}
