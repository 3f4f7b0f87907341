# Each token is base64 of JSON. It was signed for eu-west-1 at `now`, and differs as its case's name says.
defaults:
  settings: {region: eu-west-1, nodesRoles: [nodes, gpu], account: "123456789012"}
  now: 1767607200
  verify:
    scheme: x-aws-sts
    peer: 10.0.0.4
    bodySha256: "1111111111111111111111111111111111111111111111111111111111111111"
    token: eyJBdXRob3JpemF0aW9uIjpbIkFXUzQtSE1BQy1TSEEyNTYgQ3JlZGVudGlhbD1BU0lBLzIwMjYwMTA1L2V1LXdlc3QtMS9zdHMvYXdzNF9yZXF1ZXN0LCBTaWduZWRIZWFkZXJzPWNvbnRlbnQtdHlwZTtob3N0O3gtYW16LWRhdGU7eC1rb3BzLXJlcXVlc3Qtc2hhLCBTaWduYXR1cmU9NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NSJdLCJDb250ZW50LVR5cGUiOlsiYXBwbGljYXRpb24veC13d3ctZm9ybS11cmxlbmNvZGVkIl0sIlgtQW16LURhdGUiOlsiMjAyNjAxMDVUMTAwMDAwWiJdLCJYLUtvcHMtUmVxdWVzdC1TaGEiOlsiRVJFUkVSRVJFUkVSRVJFUkVSRVJFUkVSRVJFUkVSRVJFUkVSRVJFUkVSRSJdfQ==
  http:
    - &signer {endpoint: sts, method: POST, path: /, body: "<GetCallerIdentityResponse><GetCallerIdentityResult><Arn>arn:aws:sts::123456789012:assumed-role/nodes/i-0123456789abcdef0</Arn><Account>123456789012</Account></GetCallerIdentityResult></GetCallerIdentityResponse>"}
    - &worker
      endpoint: api
      path: /?Action=DescribeInstances&InstanceId.1=i-0123456789abcdef0&Version=2016-11-15
      body: |
        <DescribeInstancesResponse><reservationSet><item><instancesSet><item>
        <instanceId>i-0123456789abcdef0</instanceId><instanceState><name>running</name></instanceState>
        <placement><availabilityZone>eu-west-1a</availabilityZone></placement>
        <iamInstanceProfile><arn>arn:aws:iam::123456789012:instance-profile/nodes</arn></iamInstanceProfile>
        <tagSet><item><key>kubernetes.io/cluster/demo.example</key><value>owned</value></item>
        <item><key>k8s.io/role/node</key><value>1</value></item><item><key>kops.k8s.io/instancegroup</key><value>workers</value></item></tagSet>
        <privateIpAddress>10.0.0.4</privateIpAddress>
        </item></instancesSet></item></reservationSet></DescribeInstancesResponse>

cases:
  - name: accepts a v1 token, and says when it was signed
    expect: {attested: {attributes: {nodeseal.dev/signed-at: "1767607200"}}}

  - name: leaves out a header that is neither signed nor allowed
    verify: {token: eyJBdXRob3JpemF0aW9uIjpbIkFXUzQtSE1BQy1TSEEyNTYgQ3JlZGVudGlhbD1BU0lBLzIwMjYwMTA1L2V1LXdlc3QtMS9zdHMvYXdzNF9yZXF1ZXN0LCBTaWduZWRIZWFkZXJzPWNvbnRlbnQtdHlwZTtob3N0O3gtYW16LWRhdGU7eC1rb3BzLXJlcXVlc3Qtc2hhLCBTaWduYXR1cmU9NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NSJdLCJDb250ZW50LVR5cGUiOlsiYXBwbGljYXRpb24veC13d3ctZm9ybS11cmxlbmNvZGVkIl0sIlgtQW16LURhdGUiOlsiMjAyNjAxMDVUMTAwMDAwWiJdLCJYLUtvcHMtUmVxdWVzdC1TaGEiOlsiRVJFUkVSRVJFUkVSRVJFUkVSRVJFUkVSRVJFUkVSRVJFUkVSRVJFUkVSRSJdLCJYLUFtei1UYXJnZXQiOlsiT3RoZXIiXSwiVXNlci1BZ2VudCI6WyJnbyJdfQ==}
    expect: attested

  - name: sends a v2 token to the configured STS, whatever host it names
    verify: {scheme: x-aws-sts-v2, token: eyJ1cmwiOiJodHRwczovL2Vsc2V3aGVyZS5leGFtcGxlLz9BY3Rpb249R2V0Q2FsbGVySWRlbnRpdHkmVmVyc2lvbj0yMDExLTA2LTE1JlgtQW16LUFsZ29yaXRobT1BV1M0LUhNQUMtU0hBMjU2JlgtQW16LUNyZWRlbnRpYWw9QVNJQSUyRjIwMjYwMTA1JTJGZXUtd2VzdC0xJTJGc3RzJTJGYXdzNF9yZXF1ZXN0JlgtQW16LURhdGU9MjAyNjAxMDVUMTAwMDAwWiZYLUFtei1TaWduYXR1cmU9NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NSZYLUFtei1TaWduZWRIZWFkZXJzPWhvc3QlM0J4LWtvcHMtcmVxdWVzdC1zaGEiLCJtZXRob2QiOiJHRVQiLCJoZWFkZXJzIjp7IlgtS29wcy1SZXF1ZXN0LVNoYSI6WyJFUkVSRVJFUkVSRVJFUkVSRVJFUkVSRVJFUkVSRVJFUkVSRVJFUkVSRVJFIl19fQ==}
    http:
      - {endpoint: sts, path: "/?Action=GetCallerIdentity&Version=2011-06-15&X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential=ASIA%2F20260105%2Feu-west-1%2Fsts%2Faws4_request&X-Amz-Date=20260105T100000Z&X-Amz-Signature=5555555555555555555555555555555555555555555555555555555555555555&X-Amz-SignedHeaders=host%3Bx-kops-request-sha", body: "<GetCallerIdentityResponse><GetCallerIdentityResult><Arn>arn:aws:sts::123456789012:assumed-role/nodes/i-0123456789abcdef0</Arn><Account>123456789012</Account></GetCallerIdentityResult></GetCallerIdentityResponse>"}
      - *worker
    expect: attested

  - name: accepts a token of five minutes
    now: 1767607500
    expect: attested

  - name: refuses an older one
    now: 1767607501
    http: []
    expect: {refused: {code: TimeSkew}}

  - name: refuses one from the future
    now: 1767606899
    http: []
    expect: {refused: {code: TimeSkew}}

  - name: refuses a changed body
    verify: {bodySha256: "2222222222222222222222222222222222222222222222222222222222222222"}
    http: []
    expect: {refused: {code: BodyMismatch}}

  - name: refuses a changed body under v2
    verify: {scheme: x-aws-sts-v2, bodySha256: "2222222222222222222222222222222222222222222222222222222222222222", token: eyJ1cmwiOiJodHRwczovL3N0cy5ldS13ZXN0LTEuYW1hem9uYXdzLmNvbS8/QWN0aW9uPUdldENhbGxlcklkZW50aXR5JlZlcnNpb249MjAxMS0wNi0xNSZYLUFtei1BbGdvcml0aG09QVdTNC1ITUFDLVNIQTI1NiZYLUFtei1DcmVkZW50aWFsPUFTSUElMkYyMDI2MDEwNSUyRmV1LXdlc3QtMSUyRnN0cyUyRmF3czRfcmVxdWVzdCZYLUFtei1EYXRlPTIwMjYwMTA1VDEwMDAwMFomWC1BbXotU2lnbmF0dXJlPTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTUmWC1BbXotU2lnbmVkSGVhZGVycz1ob3N0JTNCeC1rb3BzLXJlcXVlc3Qtc2hhIiwibWV0aG9kIjoiR0VUIiwiaGVhZGVycyI6eyJYLUtvcHMtUmVxdWVzdC1TaGEiOlsiRVJFUkVSRVJFUkVSRVJFUkVSRVJFUkVSRVJFUkVSRVJFUkVSRVJFUkVSRSJdfX0=}
    http: []
    expect: {refused: {code: BodyMismatch}}

  - name: refuses a token for another region
    verify: {token: eyJBdXRob3JpemF0aW9uIjpbIkFXUzQtSE1BQy1TSEEyNTYgQ3JlZGVudGlhbD1BU0lBLzIwMjYwMTA1L3VzLWVhc3QtMS9zdHMvYXdzNF9yZXF1ZXN0LCBTaWduZWRIZWFkZXJzPWNvbnRlbnQtdHlwZTtob3N0O3gtYW16LWRhdGU7eC1rb3BzLXJlcXVlc3Qtc2hhLCBTaWduYXR1cmU9NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NSJdLCJDb250ZW50LVR5cGUiOlsiYXBwbGljYXRpb24veC13d3ctZm9ybS11cmxlbmNvZGVkIl0sIlgtQW16LURhdGUiOlsiMjAyNjAxMDVUMTAwMDAwWiJdLCJYLUtvcHMtUmVxdWVzdC1TaGEiOlsiRVJFUkVSRVJFUkVSRVJFUkVSRVJFUkVSRVJFUkVSRVJFUkVSRVJFUkVSRSJdfQ==}
    http: []
    expect: {refused: {code: WrongRegion}}

  - name: refuses a second list of signed headers inside the credential
    verify: {token: eyJBdXRob3JpemF0aW9uIjpbIkFXUzQtSE1BQy1TSEEyNTYgQ3JlZGVudGlhbD14IFNpZ25lZEhlYWRlcnM9aG9zdCBDcmVkZW50aWFsPUFTSUEvMjAyNjAxMDUvZXUtd2VzdC0xL3N0cy9hd3M0X3JlcXVlc3QsIFNpZ25lZEhlYWRlcnM9Y29udGVudC10eXBlO2hvc3Q7eC1hbXotZGF0ZTt4LWtvcHMtcmVxdWVzdC1zaGEsIFNpZ25hdHVyZT01NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1Il0sIkNvbnRlbnQtVHlwZSI6WyJhcHBsaWNhdGlvbi94LXd3dy1mb3JtLXVybGVuY29kZWQiXSwiWC1BbXotRGF0ZSI6WyIyMDI2MDEwNVQxMDAwMDBaIl0sIlgtS29wcy1SZXF1ZXN0LVNoYSI6WyJFUkVSRVJFUkVSRVJFUkVSRVJFUkVSRVJFUkVSRVJFUkVSRVJFUkVSRVJFIl19}
    http: []
    expect: {refused: {code: MalformedToken, message: the token has a malformed credential}}

  - name: refuses a token that is not base64
    verify: {token: "!"}
    http: []
    expect: {refused: {code: MalformedToken}}

  - name: refuses a token that leaves the hash unsigned
    verify: {token: eyJBdXRob3JpemF0aW9uIjpbIkFXUzQtSE1BQy1TSEEyNTYgQ3JlZGVudGlhbD1BU0lBLzIwMjYwMTA1L2V1LXdlc3QtMS9zdHMvYXdzNF9yZXF1ZXN0LCBTaWduZWRIZWFkZXJzPWNvbnRlbnQtdHlwZTtob3N0O3gtYW16LWRhdGUsIFNpZ25hdHVyZT01NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1Il0sIkNvbnRlbnQtVHlwZSI6WyJhcHBsaWNhdGlvbi94LXd3dy1mb3JtLXVybGVuY29kZWQiXSwiWC1BbXotRGF0ZSI6WyIyMDI2MDEwNVQxMDAwMDBaIl0sIlgtS29wcy1SZXF1ZXN0LVNoYSI6WyJFUkVSRVJFUkVSRVJFUkVSRVJFUkVSRVJFUkVSRVJFUkVSRVJFUkVSRVJFIl19}
    http: []
    expect: {refused: {code: MalformedToken}}

  - name: refuses a token that signs a header that is not allowed
    verify: {token: eyJBdXRob3JpemF0aW9uIjpbIkFXUzQtSE1BQy1TSEEyNTYgQ3JlZGVudGlhbD1BU0lBLzIwMjYwMTA1L2V1LXdlc3QtMS9zdHMvYXdzNF9yZXF1ZXN0LCBTaWduZWRIZWFkZXJzPWhvc3Q7eC1hbXotZGF0ZTt4LWFtei10YXJnZXQ7eC1rb3BzLXJlcXVlc3Qtc2hhLCBTaWduYXR1cmU9NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NSJdLCJDb250ZW50LVR5cGUiOlsiYXBwbGljYXRpb24veC13d3ctZm9ybS11cmxlbmNvZGVkIl0sIlgtQW16LURhdGUiOlsiMjAyNjAxMDVUMTAwMDAwWiJdLCJYLUtvcHMtUmVxdWVzdC1TaGEiOlsiRVJFUkVSRVJFUkVSRVJFUkVSRVJFUkVSRVJFUkVSRVJFUkVSRVJFUkVSRSJdLCJYLUFtei1UYXJnZXQiOlsiT3RoZXIiXX0=}
    http: []
    expect: {refused: {code: MalformedToken}}

  - name: refuses a token that has two hashes
    verify: {token: eyJBdXRob3JpemF0aW9uIjpbIkFXUzQtSE1BQy1TSEEyNTYgQ3JlZGVudGlhbD1BU0lBLzIwMjYwMTA1L2V1LXdlc3QtMS9zdHMvYXdzNF9yZXF1ZXN0LCBTaWduZWRIZWFkZXJzPWNvbnRlbnQtdHlwZTtob3N0O3gtYW16LWRhdGU7eC1rb3BzLXJlcXVlc3Qtc2hhLCBTaWduYXR1cmU9NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NSJdLCJDb250ZW50LVR5cGUiOlsiYXBwbGljYXRpb24veC13d3ctZm9ybS11cmxlbmNvZGVkIl0sIlgtQW16LURhdGUiOlsiMjAyNjAxMDVUMTAwMDAwWiJdLCJYLUtvcHMtUmVxdWVzdC1TaGEiOlsiRVJFUkVSRVJFUkVSRVJFUkVSRVJFUkVSRVJFUkVSRVJFUkVSRVJFUkVSRSJdLCJ4LWtvcHMtcmVxdWVzdC1zaGEiOlsib3RoZXIiXX0=}
    http: []
    expect: {refused: {code: MalformedToken}}

  - name: refuses a token that has a line break in a header
    verify: {token: eyJBdXRob3JpemF0aW9uIjpbIkFXUzQtSE1BQy1TSEEyNTYgQ3JlZGVudGlhbD1BU0lBLzIwMjYwMTA1L2V1LXdlc3QtMS9zdHMvYXdzNF9yZXF1ZXN0LCBTaWduZWRIZWFkZXJzPWNvbnRlbnQtdHlwZTtob3N0O3gtYW16LWRhdGU7eC1rb3BzLXJlcXVlc3Qtc2hhLCBTaWduYXR1cmU9NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NSJdLCJDb250ZW50LVR5cGUiOlsiYXBwbGljYXRpb24veC13d3ctZm9ybS11cmxlbmNvZGVkIl0sIlgtQW16LURhdGUiOlsiMjAyNjAxMDVUMTAwMDAwWiJdLCJYLUtvcHMtUmVxdWVzdC1TaGEiOlsiRVJFUkVSRVJFUkVSRVJFUkVSRVJFUkVSRVJFUkVSRVJFUkVSRVJFUkVSRSJdLCJYLUFtei1TZWN1cml0eS1Ub2tlbiI6WyJhXHJcbkhvc3Q6IGIiXX0=}
    http: []
    expect: {refused: {code: MalformedToken}}

  - name: refuses a token that is not for a form
    verify: {token: eyJBdXRob3JpemF0aW9uIjpbIkFXUzQtSE1BQy1TSEEyNTYgQ3JlZGVudGlhbD1BU0lBLzIwMjYwMTA1L2V1LXdlc3QtMS9zdHMvYXdzNF9yZXF1ZXN0LCBTaWduZWRIZWFkZXJzPWNvbnRlbnQtdHlwZTtob3N0O3gtYW16LWRhdGU7eC1rb3BzLXJlcXVlc3Qtc2hhLCBTaWduYXR1cmU9NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NSJdLCJDb250ZW50LVR5cGUiOlsiYXBwbGljYXRpb24vanNvbiJdLCJYLUFtei1EYXRlIjpbIjIwMjYwMTA1VDEwMDAwMFoiXSwiWC1Lb3BzLVJlcXVlc3QtU2hhIjpbIkVSRVJFUkVSRVJFUkVSRVJFUkVSRVJFUkVSRVJFUkVSRVJFUkVSRVJFUkUiXX0=}
    http: []
    expect: {refused: {code: MalformedToken}}

  - name: refuses a token that is signed for EC2
    verify: {token: eyJBdXRob3JpemF0aW9uIjpbIkFXUzQtSE1BQy1TSEEyNTYgQ3JlZGVudGlhbD1BU0lBLzIwMjYwMTA1L2V1LXdlc3QtMS9lYzIvYXdzNF9yZXF1ZXN0LCBTaWduZWRIZWFkZXJzPWNvbnRlbnQtdHlwZTtob3N0O3gtYW16LWRhdGU7eC1rb3BzLXJlcXVlc3Qtc2hhLCBTaWduYXR1cmU9NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NSJdLCJDb250ZW50LVR5cGUiOlsiYXBwbGljYXRpb24veC13d3ctZm9ybS11cmxlbmNvZGVkIl0sIlgtQW16LURhdGUiOlsiMjAyNjAxMDVUMTAwMDAwWiJdLCJYLUtvcHMtUmVxdWVzdC1TaGEiOlsiRVJFUkVSRVJFUkVSRVJFUkVSRVJFUkVSRVJFUkVSRVJFUkVSRVJFUkVSRSJdfQ==}
    http: []
    expect: {refused: {code: MalformedToken}}

  - name: refuses a token that is dated 31 February
    verify: {token: eyJBdXRob3JpemF0aW9uIjpbIkFXUzQtSE1BQy1TSEEyNTYgQ3JlZGVudGlhbD1BU0lBLzIwMjYwMTA1L2V1LXdlc3QtMS9zdHMvYXdzNF9yZXF1ZXN0LCBTaWduZWRIZWFkZXJzPWNvbnRlbnQtdHlwZTtob3N0O3gtYW16LWRhdGU7eC1rb3BzLXJlcXVlc3Qtc2hhLCBTaWduYXR1cmU9NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NSJdLCJDb250ZW50LVR5cGUiOlsiYXBwbGljYXRpb24veC13d3ctZm9ybS11cmxlbmNvZGVkIl0sIlgtQW16LURhdGUiOlsiMjAyNjAyMzFUMTAwMDAwWiJdLCJYLUtvcHMtUmVxdWVzdC1TaGEiOlsiRVJFUkVSRVJFUkVSRVJFUkVSRVJFUkVSRVJFUkVSRVJFUkVSRVJFUkVSRSJdfQ==}
    http: []
    expect: {refused: {code: MalformedToken}}

  - name: refuses a token that is v1 under the v2 scheme
    verify: {scheme: x-aws-sts-v2}
    http: []
    expect: {refused: {code: MalformedToken}}

  - name: refuses a token that has a second Action
    verify: {scheme: x-aws-sts-v2, token: eyJ1cmwiOiJodHRwczovL3N0cy5ldS13ZXN0LTEuYW1hem9uYXdzLmNvbS8/QWN0aW9uPUdldENhbGxlcklkZW50aXR5JlZlcnNpb249MjAxMS0wNi0xNSZYLUFtei1BbGdvcml0aG09QVdTNC1ITUFDLVNIQTI1NiZYLUFtei1DcmVkZW50aWFsPUFTSUElMkYyMDI2MDEwNSUyRmV1LXdlc3QtMSUyRnN0cyUyRmF3czRfcmVxdWVzdCZYLUFtei1EYXRlPTIwMjYwMTA1VDEwMDAwMFomWC1BbXotU2lnbmF0dXJlPTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTUmWC1BbXotU2lnbmVkSGVhZGVycz1ob3N0JTNCeC1rb3BzLXJlcXVlc3Qtc2hhJkFjdGlvbj1Bc3N1bWVSb2xlIiwibWV0aG9kIjoiR0VUIiwiaGVhZGVycyI6eyJYLUtvcHMtUmVxdWVzdC1TaGEiOlsiRVJFUkVSRVJFUkVSRVJFUkVSRVJFUkVSRVJFUkVSRVJFUkVSRVJFUkVSRSJdfX0=}
    http: []
    expect: {refused: {code: MalformedToken}}

  - name: refuses a token that has an unknown parameter
    verify: {scheme: x-aws-sts-v2, token: eyJ1cmwiOiJodHRwczovL3N0cy5ldS13ZXN0LTEuYW1hem9uYXdzLmNvbS8/QWN0aW9uPUdldENhbGxlcklkZW50aXR5JlZlcnNpb249MjAxMS0wNi0xNSZYLUFtei1BbGdvcml0aG09QVdTNC1ITUFDLVNIQTI1NiZYLUFtei1DcmVkZW50aWFsPUFTSUElMkYyMDI2MDEwNSUyRmV1LXdlc3QtMSUyRnN0cyUyRmF3czRfcmVxdWVzdCZYLUFtei1EYXRlPTIwMjYwMTA1VDEwMDAwMFomWC1BbXotU2lnbmF0dXJlPTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTUmWC1BbXotU2lnbmVkSGVhZGVycz1ob3N0JTNCeC1rb3BzLXJlcXVlc3Qtc2hhJlJvbGVBcm49eCIsIm1ldGhvZCI6IkdFVCIsImhlYWRlcnMiOnsiWC1Lb3BzLVJlcXVlc3QtU2hhIjpbIkVSRVJFUkVSRVJFUkVSRVJFUkVSRVJFUkVSRVJFUkVSRVJFUkVSRVJFUkUiXX19}
    http: []
    expect: {refused: {code: MalformedToken}}

  - name: refuses a token that presigns a POST
    verify: {scheme: x-aws-sts-v2, token: eyJ1cmwiOiJodHRwczovL3N0cy5ldS13ZXN0LTEuYW1hem9uYXdzLmNvbS8/QWN0aW9uPUdldENhbGxlcklkZW50aXR5JlZlcnNpb249MjAxMS0wNi0xNSZYLUFtei1BbGdvcml0aG09QVdTNC1ITUFDLVNIQTI1NiZYLUFtei1DcmVkZW50aWFsPUFTSUElMkYyMDI2MDEwNSUyRmV1LXdlc3QtMSUyRnN0cyUyRmF3czRfcmVxdWVzdCZYLUFtei1EYXRlPTIwMjYwMTA1VDEwMDAwMFomWC1BbXotU2lnbmF0dXJlPTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTUmWC1BbXotU2lnbmVkSGVhZGVycz1ob3N0JTNCeC1rb3BzLXJlcXVlc3Qtc2hhIiwibWV0aG9kIjoiUE9TVCIsImhlYWRlcnMiOnsiWC1Lb3BzLVJlcXVlc3QtU2hhIjpbIkVSRVJFUkVSRVJFUkVSRVJFUkVSRVJFUkVSRVJFUkVSRVJFUkVSRVJFUkUiXX19}
    http: []
    expect: {refused: {code: MalformedToken}}

  - name: refuses a token that presigns another path
    verify: {scheme: x-aws-sts-v2, token: eyJ1cmwiOiJodHRwczovL3N0cy5ldS13ZXN0LTEuYW1hem9uYXdzLmNvbS9hLz9BY3Rpb249R2V0Q2FsbGVySWRlbnRpdHkmVmVyc2lvbj0yMDExLTA2LTE1JlgtQW16LUFsZ29yaXRobT1BV1M0LUhNQUMtU0hBMjU2JlgtQW16LUNyZWRlbnRpYWw9QVNJQSUyRjIwMjYwMTA1JTJGZXUtd2VzdC0xJTJGc3RzJTJGYXdzNF9yZXF1ZXN0JlgtQW16LURhdGU9MjAyNjAxMDVUMTAwMDAwWiZYLUFtei1TaWduYXR1cmU9NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NSZYLUFtei1TaWduZWRIZWFkZXJzPWhvc3QlM0J4LWtvcHMtcmVxdWVzdC1zaGEiLCJtZXRob2QiOiJHRVQiLCJoZWFkZXJzIjp7IlgtS29wcy1SZXF1ZXN0LVNoYSI6WyJFUkVSRVJFUkVSRVJFUkVSRVJFUkVSRVJFUkVSRVJFUkVSRVJFUkVSRVJFIl19fQ==}
    http: []
    expect: {refused: {code: MalformedToken}}

  - name: refuses a token that presigns without the hash
    verify: {scheme: x-aws-sts-v2, token: eyJ1cmwiOiJodHRwczovL3N0cy5ldS13ZXN0LTEuYW1hem9uYXdzLmNvbS8/QWN0aW9uPUdldENhbGxlcklkZW50aXR5JlZlcnNpb249MjAxMS0wNi0xNSZYLUFtei1BbGdvcml0aG09QVdTNC1ITUFDLVNIQTI1NiZYLUFtei1DcmVkZW50aWFsPUFTSUElMkYyMDI2MDEwNSUyRmV1LXdlc3QtMSUyRnN0cyUyRmF3czRfcmVxdWVzdCZYLUFtei1EYXRlPTIwMjYwMTA1VDEwMDAwMFomWC1BbXotU2lnbmF0dXJlPTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTUmWC1BbXotU2lnbmVkSGVhZGVycz1ob3N0IiwibWV0aG9kIjoiR0VUIiwiaGVhZGVycyI6eyJYLUtvcHMtUmVxdWVzdC1TaGEiOlsiRVJFUkVSRVJFUkVSRVJFUkVSRVJFUkVSRVJFUkVSRVJFUkVSRVJFUkVSRSJdfX0=}
    http: []
    expect: {refused: {code: MalformedToken}}

  - name: refuses what STS refuses
    http:
      - {endpoint: sts, method: POST, path: /, status: 403, body: "<Response><Errors><Error><Code>SignatureDoesNotMatch</Code></Error></Errors></Response>"}
    expect: {refused: {code: BadSignature}}

  - name: waits when STS throttles
    http:
      - {endpoint: sts, method: POST, path: /, status: 400, body: "<Response><Errors><Error><Code>Throttling</Code></Error></Errors></Response>"}
    expect: {retry: {code: Throttled}}

  - name: waits on a proxy's 403
    http:
      - {endpoint: sts, method: POST, path: /, status: 403, body: Forbidden}
    expect: {retry: {code: AccessDenied}}

  - name: waits on a reply without a result
    http:
      - {endpoint: sts, method: POST, path: /, body: <GetCallerIdentityResponse/>}
    expect: {retry: {code: UnreadableReply}}

  - name: keeps a v2 token out of the message about an outage
    verify: {scheme: x-aws-sts-v2, token: eyJ1cmwiOiJodHRwczovL3N0cy5ldS13ZXN0LTEuYW1hem9uYXdzLmNvbS8/QWN0aW9uPUdldENhbGxlcklkZW50aXR5JlZlcnNpb249MjAxMS0wNi0xNSZYLUFtei1BbGdvcml0aG09QVdTNC1ITUFDLVNIQTI1NiZYLUFtei1DcmVkZW50aWFsPUFTSUElMkYyMDI2MDEwNSUyRmV1LXdlc3QtMSUyRnN0cyUyRmF3czRfcmVxdWVzdCZYLUFtei1EYXRlPTIwMjYwMTA1VDEwMDAwMFomWC1BbXotU2lnbmF0dXJlPTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTU1NTUmWC1BbXotU2lnbmVkSGVhZGVycz1ob3N0JTNCeC1rb3BzLXJlcXVlc3Qtc2hhIiwibWV0aG9kIjoiR0VUIiwiaGVhZGVycyI6eyJYLUtvcHMtUmVxdWVzdC1TaGEiOlsiRVJFUkVSRVJFUkVSRVJFUkVSRVJFUkVSRVJFUkVSRVJFUkVSRVJFUkVSRSJdfX0=}
    http:
      - {endpoint: sts, path: /, error: unavailable}
    expect: {retry: {message: "GET / at sts: the case says so"}}
