ARG BASE
FROM ${BASE}

# Playwright's own Node needs libatomic1. Without the fonts, emoji and CJK text draw as boxes.
RUN apt-install chromium libatomic1 fonts-liberation fonts-dejavu-core \
    fonts-noto-color-emoji fonts-wqy-microhei \
 && fc-cache --force

RUN pip-install --only-binary :all: playwright==1.66.1 greenlet==3.5.6
