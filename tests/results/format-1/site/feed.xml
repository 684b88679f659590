<?xml version="1.0" encoding="utf-8"?>
<feed xmlns="http://www.w3.org/2005/Atom">
  <id>urn:uuid:2cecb9b2-407c-5457-80d3-baa2942d051c</id>
  <title>envdoctor: what changed</title>
  <updated>2026-12-25T14:02:32Z</updated>
  <author><name>envdoctor</name></author>
  <link rel="self" href="https://example.org/reports/feed.xml"/>
  <link rel="alternate" type="text/html" href="https://example.org/reports/index.html"/>
  <entry>
    <id>urn:uuid:8e21a58a-8e80-5031-8ba4-228ae91accd8</id>
    <title>A widget&#39;s nightly builds: widget 2.0.dev3, mode fast fixed</title>
    <updated>2026-12-25T14:02:32Z</updated>
    <category term="fixed"/>
    <link rel="alternate" type="text/html" href="https://example.org/reports/widget/index.html#run-20261225T140231Z"/>
    <content type="xhtml"><div xmlns="http://www.w3.org/1999/xhtml">
      <p>was: python died of SIGABRT</p>
      <p>Last bad: widget 2.0.dev2</p>
      <p>First good: widget 2.0.dev3</p>
      <p>Packages: formatone 2.0.dev2 → 2.0.dev3</p>
      <p>In: widget 2.0.dev3, mode fast</p>
    </div></content>
  </entry>
  <entry>
    <id>urn:uuid:d0681d5c-dd8a-5375-b77f-a0c0d964b111</id>
    <title>A widget&#39;s nightly builds: widget 2.0.dev2, mode fast regressed</title>
    <updated>2026-12-25T14:02:29Z</updated>
    <category term="regressed"/>
    <link rel="alternate" type="text/html" href="https://example.org/reports/widget/index.html#run-20261225T140228Z"/>
    <content type="xhtml"><div xmlns="http://www.w3.org/1999/xhtml">
      <p>python died of SIGABRT</p>
      <p>Last good: widget 2.0.dev1</p>
      <p>First bad: widget 2.0.dev2</p>
      <p>Packages: formatone 2.0.dev1 → 2.0.dev2</p>
      <p>In: widget 2.0.dev2, mode fast</p>
    </div></content>
  </entry>
</feed>