<?xml version="1.0" encoding="utf-8"?>
<feed xmlns="http://www.w3.org/2005/Atom">
  <id>{{ id }}</id>
  <title>envdoctor: what changed</title>
  <updated>{{ updated }}</updated>
  <author><name>envdoctor</name></author>
  <link rel="self" href="{{ base }}feed.xml"/>
  <link rel="alternate" type="text/html" href="{{ base }}index.html"/>
{% for entry in entries %}
  <entry>
    <id>{{ entry.id }}</id>
    <title>{{ entry.title }}</title>
    <updated>{{ entry.at }}</updated>
    <category term="{{ entry.kind }}"/>
    <link rel="alternate" type="text/html" href="{{ base }}{{ entry.link }}"/>
    <content type="xhtml"><div xmlns="http://www.w3.org/1999/xhtml">
    {% for line in entry.lines %}
      <p>{{ line }}</p>
    {% endfor %}
    </div></content>
  </entry>
{% endfor %}
</feed>
