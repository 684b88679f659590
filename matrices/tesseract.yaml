title: Training tesseract from a start model
description: >-
  lstmtraining continues from a start model, driven by make as in tesstrain.
  The model decides: only one with floating-point weights can be trained further.
  The same crash was reported on 5.0.0-alpha. One reporter saw its stack on that version while naming tessdata_best,
  which nobody has reproduced.
links: https://github.com/tesseract-ocr/tesstrain/issues/269

apt: [fonts-dejavu-core, make]
files: tesseract/Makefile
env: {OMP_THREAD_LIMIT: 1}  # with several threads, lstmtraining can hang
run: make training
timeout: 2m

axes:
  tesseract:
    probe: {run: tesseract --version, match: 'tesseract v?(\d\S*)'}
    recognize: '(?i)\btesseract(?:[ -]ocr)?(?: open source ocr engine| version)?[:=\s]+v?(\d+\.\d+\.\d+[\w.-]*\w|\d+\.\d+\.\d+)'
    values:
      4.1.1: {base: "debian:bullseye-slim", apt: tesseract-ocr}
      5.0.0-alpha:
        base: debian:bullseye-slim
        apt: [tesseract-ocr-eng, g++, autoconf, automake, libtool, pkg-config,
              libleptonica-dev, libicu-dev, libpango1.0-dev, libcairo2-dev]
        sources:
          tesseract: {git: "https://github.com/tesseract-ocr/tesseract.git", ref: 5.0.0-alpha-20210401}
        dockerfile: '{% include "tesseract-from-source.j2" %}'
      5.3.0: {base: "debian:bookworm-slim", apt: tesseract-ocr}
      5.5.0: {base: "debian:trixie-slim", apt: tesseract-ocr}
  model:
    title: start model
    values:
      system:
        env: {START_MODEL: $(TESSDATA)/eng.traineddata}
        recognize: /usr/share/tesseract-ocr\b
      tessdata:
        files:
          start.traineddata:
            url: https://github.com/tesseract-ocr/tessdata/raw/4.1.0/ceb.traineddata
            sha256: 391d8ac6317933c1d3cee56a0eeb4517442180b5794b68aa5584611888dd26a1
        recognize: github\.com/tesseract-ocr/tessdata\b
      tessdata_fast:
        files:
          start.traineddata:
            url: https://github.com/tesseract-ocr/tessdata_fast/raw/4.1.0/ceb.traineddata
            sha256: 346a39de801495c93ece6656d018d7d19d298af7db42d82ebae99dfe8ee14961
        recognize: tessdata[_-]fast
      tessdata_best:
        files:
          start.traineddata:
            url: https://github.com/tesseract-ocr/tessdata_best/raw/4.1.0/ceb.traineddata
            sha256: 3ae6bf43f11a5c6a1656f23d8c89adc8c0c641a2ae0a4963bbbbbb6e7b177eff
        recognize: tessdata[_-]best
      none:
        run: make from-scratch
        recognize: --net_spec\b

x-integer-models: &integer-models [system, tessdata, tessdata_fast]
x-advice: &advice
  fix: Start from the tessdata_best model of your language, or train from scratch.
  link: https://github.com/tesseract-ocr/tessdata_best

expect:
  - when: {tesseract: "<5", model: *integer-models}
    outcome: crash
    signal: SIGSEGV
    frame: NetworkIO::Transpose
    note: >-
      These models hold integer weights, which cannot be trained further. Before 5.0.0, lstmtraining does not check,
      and its backward pass reads floating-point data that was never allocated.
    <<: *advice
  - when: {tesseract: ">=5", model: *integer-models}
    outcome: fail
    output: is an integer \(fast\) model
    recognize: is an integer \(fast\) model
    note: These models hold integer weights, which cannot be trained further. lstmtraining sees that, and refuses.
    <<: *advice
